"""Each whole program in the docs ends well."""

from program import ProgramTest


class Programs(ProgramTest):
    def test_each_exits_with_0(self) -> None:
        names = self.run_program().output.split()
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                self.run_program(name)
