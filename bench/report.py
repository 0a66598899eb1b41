"""The options that the benchmarks share, and their tables."""

import argparse
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


def processor() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return names[0].partition(":")[2].strip() if names else os.uname().machine


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def new_file(text: str) -> Path:
    if not Path(text).parent.is_dir() or Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return Path(text)


def make_parser(description: str, rounds: int, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./run bench", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default = "; default: %(default)s"
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=count, default=len(os.sched_getaffinity(0)), help="of each engine" + default)
    parser.add_argument("--rounds", type=count, default=rounds, help="turns that each engine takes" + default)
    parser.add_argument("--seconds", type=float, default=seconds, help="that a turn times, once warm" + default)
    parser.add_argument("--json", type=new_file, metavar="FILE", help="also write every measurement there")
    parser.add_argument("--markdown", type=new_file, metavar="FILE", help="also write the tables there")
    return parser


def figure(value: float | None, unit: float = 1) -> str:
    """At least three significant digits."""
    if value is None:
        return ""
    return f"{value / unit:,.0f}" if value / unit >= 99.95 else f"{value / unit:#.3g}"


@dataclass
class Table:
    """Prints each row as it arrives, and keeps it for Markdown."""

    # Format specifications, such as ">8", by title.
    columns: dict[str, str]
    rows: list[Sequence[object]] = field(default_factory=list)

    def show(self, cells: Sequence[object]) -> None:
        aligned = (format(str(cell), style) for cell, style in zip(cells, self.columns.values(), strict=True))
        print("  ".join(aligned).rstrip(), flush=True)

    def add(self, *cells: object) -> None:
        if not self.rows:
            print()
            self.show(list(self.columns))
        self.show(cells)
        self.rows.append(cells)

    def __str__(self) -> str:
        rule = ["--:" if style.startswith(">") else "---" for style in self.columns.values()]
        rows = [list(self.columns), rule, *self.rows]
        return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |" for row in rows)


def save(arguments: argparse.Namespace, paragraphs: Sequence[str | Table], **measurements: object) -> None:
    if arguments.markdown:
        arguments.markdown.write_text("\n\n".join(map(str, paragraphs)) + "\n")
    if arguments.json:
        document = {"processor": processor(), "threads": arguments.threads} | measurements
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
