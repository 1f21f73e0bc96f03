"""The small examples do what they say."""

from program import ProgramTest

OVERFLOW_EXIT_CODE = 42


class Overflow(ProgramTest):
    def test_names_the_thread(self) -> None:
        self.assertEqual(
            self.run_program(exit_code=OVERFLOW_EXIT_CODE).errors, 'stack overflow in "Parser"\n'
        )


class Lua(ProgramTest):
    def test_survives_its_limit_and_names_its_function(self) -> None:
        output = self.run_program().output
        self.assertIn("false\tnot enough memory\n", output)
        self.assertRegex(output, r"\(malloc=16\d\d\dKB #")
        self.assertIn("add_names", output)


class Sqlite(ProgramTest):
    def test_survives_its_limit_and_agrees(self) -> None:
        output = self.run_program().output
        self.assertEqual(output.count("error:"), 1)
        self.assertIn(
            "(zeroblob(20e6))\n  error: out of memory\nPRAGMA integrity_check\n  ok\n", output
        )
        self.assertRegex(output, r"SQLite counts (2\d{6}) bytes, and the tag \1\n")


class Jemalloc(ProgramTest):
    def test_gives_all_back(self) -> None:
        allocated, purged, destroyed = (
            int(line.split()[-2]) for line in self.run_program().output.splitlines()
        )
        self.assertGreaterEqual(allocated - purged, 6 * 1024)
        self.assertEqual(destroyed, 0)


class BoostContext(ProgramTest):
    def test_reports_the_stacks_and_names_the_fiber(self) -> None:
        output, errors = self.run_program(exit_code=OVERFLOW_EXIT_CODE)
        self.assertRegex(output, r"Fibers \(reserved=6\d{5}KB.*\n.*\n *\(pages: resident=\d{5}KB\)")
        self.assertEqual(errors, 'stack overflow in "Runaway fiber"\n')
