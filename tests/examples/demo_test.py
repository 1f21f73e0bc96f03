"""The demo, as a new user would run it."""

import os
import re
import signal
import unittest

from program import ProgramTest

VERDICT = "Audit: the kernel agrees with every tracked range.\n"
SCRIPT = """\
local function fill(count)
  local list = {}
  for i = 1, count do list[i] = ("x"):rep(1000) end
  return list
end
kept = fill(2000)
print("kept", #kept, debug.getinfo(1, "l").currentline, #[[
a
b]], ...)
"""


class Demo(ProgramTest):
    def test_shows_each_act_and_writes_a_page(self) -> None:
        output, errors = self.run_program(options="report=demo.html")
        self.assertEqual(errors, "")
        counts = re.findall(r"tag +(\d+) bytes +Lua's own count +(\d+)", output)
        self.assertEqual(len(counts), 5)
        for tag, own in counts:
            self.assertEqual(tag, own)
        self.assertIn("the script caught: not enough memory", output)
        self.assertRegex(output, r"samples:\n +[456]\d\d\d KB  main chunk > load_documents > rep\n")
        self.assertRegex(
            output, r"shrank it to 8 MB +Toy heap +reserved 262144 KB +committed +8192 KB"
        )
        self.assertIn("compiled and ran 40 + 2 = 42 ", output)
        self.assertIn('would hit the guard of "Toy stack"', output)
        self.assertIn("Toy heap (reserved=262144KB, committed=8192KB)", output)
        self.assertTrue(output.endswith(VERDICT), output)
        self.assertIn("load_documents", (self.folder / "demo.html").read_text(encoding="utf-8"))

    def test_a_limit_from_the_environment_is_named(self) -> None:
        self.assertEqual(
            self.run_program(options="limit=Lua:1m", exit_code=1).errors,
            "demo: not enough memory\n",
        )
        errors = self.run_program(options="limit=Toy heap:1m", exit_code=1).errors
        self.assertRegex(errors, "^demo: cannot grow the heap: .*limit")


class DemoScripts(ProgramTest):
    def check_script(self, name: str, contents: bytes, line: int = 7) -> None:
        (self.folder / name).write_bytes(contents)
        output = self.run_program(name, "--help", "two words").output
        self.assertIn(f"kept\t2000\t{line}\t3\t--help\ttwo words\n", output)
        self.assertRegex(output, r"finished +tag +(2\d{6}) bytes +Lua's own count +\1\n")
        self.assertRegex(output, r"samples:\n +[12]\d\d\d KB  main chunk > fill > rep\n")
        self.assertTrue(output.endswith(VERDICT), output)

    def test_plain(self) -> None:
        self.check_script("plain.lua", SCRIPT.encode())

    def test_as_notepad_saves_it(self) -> None:
        self.check_script("mój skrypt 脚本.lua", SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"))

    def test_with_a_first_line_for_the_shell(self) -> None:
        self.check_script("tool", f"#!/usr/bin/env lua\n{SCRIPT}".encode(), line=8)

    def test_empty(self) -> None:
        (self.folder / "empty.lua").touch()
        self.assertTrue(self.run_program("empty.lua").output.endswith(VERDICT))


class DemoMistakes(ProgramTest):
    def errors_of(self, script: bytes) -> str:
        (self.folder / "bad.lua").write_bytes(script)
        return self.run_program("bad.lua", exit_code=1).errors

    def test_no_such_file(self) -> None:
        self.assertRegex(
            self.run_program("absent.lua", exit_code=1).errors,
            "^demo: cannot open absent.lua: No such",
        )

    def test_a_folder(self) -> None:
        self.assertEqual(
            self.run_program(".", exit_code=1).errors, "demo: . is a folder, not a Lua script\n"
        )

    def test_utf_16(self) -> None:
        self.assertIn("bad.lua is in UTF-16", self.errors_of(SCRIPT.encode("utf-16")))

    def test_bad_syntax(self) -> None:
        self.assertEqual(
            self.errors_of(b"\nlocal = 1"), "demo: bad.lua:2: <name> expected near '='\n"
        )

    def test_an_error_has_a_traceback(self) -> None:
        errors = self.errors_of(b"local function fail() ledger.set_limit(-1) end\nfail()")
        self.assertRegex(
            errors, r"(?s)^demo: bad.lua:1: .*cannot be negative.*traceback.*'fail'.*bad.lua:2"
        )

    def test_an_error_that_is_no_string(self) -> None:
        self.assertRegex(self.errors_of(b"error()"), r"^demo: nil\nstack traceback")

    def test_bad_options(self) -> None:
        self.assertRegex(
            self.run_program("--stay", "1.5", exit_code=2).errors, 'seconds, not "1.5"\nusage: '
        )
        self.assertRegex(self.run_program("--stay", exit_code=2).errors, 'seconds, not ""\nusage: ')
        self.assertRegex(
            self.run_program("--stop", exit_code=2).errors, "no option --stop\nusage: "
        )


class DemoLive(ProgramTest):
    def test_ticks_while_it_stays(self) -> None:
        (self.folder / "tick.lua").write_text("function tick() print('tock') end")
        self.assertRegex(
            self.run_program("--stay=1", "tick.lua").output, r"nmt top PID`.\n(tock\n){1,10}\n"
        )

    @unittest.skipIf(
        os.environ["PROGRAM"].endswith(".exe"), "a Windows program takes no SIGINT from Python"
    )
    def test_answers_nmt_and_ends_well_at_ctrl_c(self) -> None:
        demo = self.start("--stay", "200")
        assert demo.stdout
        self.assertTrue(any(line.startswith("Staying") for line in demo.stdout))
        self.assertIn(
            "load_documents", self.finish(self.start("detail", str(demo.pid), program="NMT")).output
        )
        demo.send_signal(signal.SIGINT)
        self.assertTrue(self.finish(demo).output.endswith(VERDICT))
