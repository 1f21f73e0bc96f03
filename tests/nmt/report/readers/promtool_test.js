import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { exported, folder, hostile, leaking, runtime } from "./snapshots.js";

test("check metrics has nothing to say", () => {
  for (const snapshot of [runtime(), hostile(), leaking(1)]) {
    const input = readFileSync(exported("openmetrics", snapshot));
    const { status, stderr } = spawnSync("promtool", ["check", "metrics"], { input });
    assert.deepEqual({ status, said: stderr.toString() }, { status: 0, said: "" });
  }
});

test("Prometheus's OpenMetrics parser finds a series for each tag, and the total", () => {
  const snapshot = hostile();
  const text = readFileSync(exported("openmetrics", snapshot), "utf8");
  // A scrape would supply the time; an import needs it on each sample.
  const dated = join(folder, "dated");
  writeFileSync(dated, text.replace(/^pageledger_.*/gm, "$& 1700000000"));
  const database = join(folder, "database");
  execFileSync("promtool", ["tsdb", "create-blocks-from", "openmetrics", dated, database]);
  mkdirSync(join(database, "wal"));
  const dump = execFileSync("promtool", ["tsdb", "dump", database], { encoding: "utf8" });
  const series = [...dump.matchAll(/^\{__name__="pageledger_heap_bytes", tag=.*\} (\S+) \d+$/gm)];
  assert.equal(series.length, snapshot.tags.length);
  const total = series.reduce((sum, [, value]) => sum + Number(value), 0);
  assert.equal(total, snapshot.total.heap_bytes);
});
