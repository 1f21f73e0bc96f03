import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { exported, hostile, hostileNames, inUse, runtime } from "./snapshots.js";

/**
 * @param {import("./snapshots.js").Snapshot} snapshot
 * @returns {import("./snapshots.js").Snapshot}
 */
function savedAgain(snapshot) {
  return JSON.parse(readFileSync(exported("json", snapshot), "utf8"));
}

test("a snapshot passes through another parser and writer unchanged", () => {
  assert.deepEqual(savedAgain(runtime()), runtime());
});

test("another parser sees each name as it is, and tags that add up", () => {
  const { tags, total } = savedAgain(hostile());
  const names = tags.map(({ name }) => (typeof name === "string" ? name : { hex: name.hex }));
  assert.deepEqual(names.slice(-hostileNames.length), hostileNames);
  assert.equal(
    tags.reduce((sum, tag) => sum + inUse(tag), 0),
    inUse(total),
  );
});
