"""Starts the program that CMake names, under the target's emulator and in a folder of its own."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple


class Outcome(NamedTuple):
    output: str
    errors: str


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(
        self, *arguments: str, options: str = "", program: str = "PROGRAM"
    ) -> "subprocess.Popen[str]":
        emulator = filter(None, os.environ["EMULATOR"].split("|"))
        process = subprocess.Popen(
            [*emulator, os.environ[program], *arguments],
            cwd=self.folder,
            env=os.environ | {"PAGELEDGER": options},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="backslashreplace",
        )
        self.addCleanup(process.kill)
        return process

    def finish(self, process: "subprocess.Popen[str]", exit_code: int = 0) -> Outcome:
        outcome = Outcome(*process.communicate(timeout=200))
        self.assertEqual(process.returncode, exit_code, outcome.output + outcome.errors)
        return outcome

    def run_program(self, *arguments: str, options: str = "", exit_code: int = 0) -> Outcome:
        return self.finish(self.start(*arguments, options=options), exit_code)
