"""Turns the C and C++ blocks of Markdown files into blocks.c and blocks.cc.

Usage: extract.py OUTPUT_FOLDER MISSING_RUNTIMES FILE...

- A block with an #include is code at file scope. With `int main()` at its end it is a program.
- Any other block is the statements of a function, and sees the library and the usual headers.
- What a block uses but does not show is defined just before it: <!-- given: int count = 3; -->
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"(?:<!-- given:(?P<given>(?:(?!-->).)*)-->\s*?)?"
    r"^(?P<indent> *)```(?P<language>c|cpp|c\+\+)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^ *#include.*$", re.MULTILINE)
MAIN = re.compile(r"\bint main\((?:void)?\)(?P<body>.*)\}", re.DOTALL)
USUAL_HEADERS = {
    "c": "pageledger.h stdio.h stdlib.h string.h",
    "cc": "os/os.h array cstdio cstring fstream iostream map string vector",
}


@dataclass
class Block:
    file: Path
    line: int
    suffix: str
    given: str
    code: str

    @property
    def name(self) -> str:
        return re.sub(r"\W", "_", f"{self.file.stem}_{self.line}")

    @property
    def is_program(self) -> bool:
        return MAIN.search(self.code) is not None

    def source(self) -> str:
        includes = INCLUDE.findall(self.code)
        # Only the real main may leave out its return.
        code = MAIN.sub(
            rf"int {self.name}_main(void)\g<body> return 0; }}", INCLUDE.sub("", self.code)
        )
        code = f'#line {self.line} "{self.file.as_posix()}"\n{code}'
        if not includes:
            includes = [f"#include <{header}>" for header in USUAL_HEADERS[self.suffix].split()]
            code = f"void {self.name}_statements(void) {{\n{code}}}"
        code = f"{self.given}\n{code}"
        if self.suffix == "cc":
            code = f"namespace {self.name} {{\n{code}\n}}"
        return "\n".join([*includes, code, ""])


def blocks_of(file: Path) -> Iterator[Block]:
    text = file.read_text(encoding="utf-8")
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("code")) + 1
        yield Block(
            file,
            line,
            "c" if match["language"] == "c" else "cc",
            match["given"] or "",
            match["code"],
        )


def program_table(programs: list[Block]) -> str:
    lines = [f'extern "C" int {block.name}_main();' for block in programs if block.suffix == "c"]
    lines += ['#include "programs.h"', "const std::map<std::string, int (*)()> programs = {"]
    for block in programs:
        scope = "" if block.suffix == "c" else f"{block.name}::"
        lines.append(f'{{"{block.file.name}:{block.line}", {scope}{block.name}_main}},')
    return "\n".join([*lines, "};", ""])


def main(output: Path, missing_runtimes: list[str], files: list[Path]) -> None:
    blocks = [
        block
        for file in files
        for block in blocks_of(file)
        if not any(f"adapters/{name}.h" in block.code for name in missing_runtimes)
    ]
    # Programs come first, in the order given, so that no later block's header hides one they lack.
    blocks.sort(key=lambda block: not block.is_program)
    endings = {"c": "", "cc": program_table([block for block in blocks if block.is_program])}
    for suffix, ending in endings.items():
        text = "".join(block.source() for block in blocks if block.suffix == suffix) + ending
        path = output / f"blocks.{suffix}"
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2].split(","), [Path(name) for name in sys.argv[3:]])
