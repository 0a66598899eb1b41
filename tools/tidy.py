"""Runs clang-tidy on a build's sources, except those that passed before with the same code, flags and checks."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Outside the tree, so that clones in other folders share it.
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "symgraph" / "tidy"
# One instruction set is enough for Highway's code, and flags that only GCC knows are no fault.
EXTRA_FLAGS = ["-DHWY_COMPILE_ONLY_STATIC", "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
# Clang reports what GCC 12's standard library deprecates within itself. The build reports our own uses.
EXTRA_FLAGS.append("-Wno-deprecated-declarations")


@dataclass(frozen=True)
class Unit:
    """One entry of compile_commands.json."""

    source: Path
    folder: Path
    command: str

    def sources(self) -> list[Path]:
        """A unity build's generated file includes those of one folder."""
        if "Unity" not in self.source.parts:
            return [self.source]
        return list(map(Path, re.findall(r'#include "(.*)"', self.source.read_text())))

    def own_files(self) -> list[Path] | None:
        """The source and the project's headers that it includes; None if it does not preprocess."""
        words = shlex.split(self.command)
        output = words.index("-o")
        del words[output : output + 2]
        done = subprocess.run([*words, "-MM"], cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return None
        names = re.findall(r"(?:\\ |\S)+", done.stdout.replace("\\\n", " "))[1:]
        return [self.folder / name.replace("\\ ", " ") for name in names]


@dataclass(frozen=True)
class Tidy:
    command: list[str]
    # What every result depends on: the program, its checks and the dependencies' versions.
    setup: bytes

    def marker(self, unit: Unit) -> Path | None:
        files = unit.own_files()
        if files is None:
            return None
        digest = hashlib.sha256(self.setup + unit.command.replace(str(ROOT), "").encode())
        for file in files:
            digest.update(hashlib.sha256(file.read_bytes()).digest())
        return PASSED / digest.hexdigest()

    def passes(self, unit: Unit) -> bool:
        marker = self.marker(unit)
        if marker and marker.exists():
            return True
        done = subprocess.run([*self.command, str(unit.source)], capture_output=True, text=True, check=False)
        passed = done.returncode == 0
        name = Path(os.path.commonpath(unit.sources())).relative_to(ROOT)
        print(f"clang-tidy {name}" + ("" if passed else f"\n{done.stdout or done.stderr}"))
        if passed and marker and marker == self.marker(unit):
            marker.touch()
        return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="check only the sources under these")
    arguments = parser.parse_args()

    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    units = [Unit(Path(entry["file"]), Path(entry["directory"]), entry["command"]) for entry in entries]
    wanted = [path.resolve() for path in arguments.paths]
    units = [unit for unit in units if any(source.is_relative_to(path) for source in unit.sources() for path in wanted)]
    units = [unit for unit in units if unit.source.suffix != ".cu"]
    # nanobind's sources are compiled with ours.
    units = [unit for unit in units if ".deps" not in unit.source.relative_to(ROOT).parts]

    setup = subprocess.check_output([arguments.program, "--version"])
    for file in (Path(__file__), ROOT / ".clang-tidy", ROOT / "tools/pins/libraries.txt"):
        setup += file.read_bytes()
    extras = [f"--extra-arg={flag}" for flag in EXTRA_FLAGS]
    tidy = Tidy([arguments.program, "--quiet", "-p", str(arguments.build), *extras], setup)
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failures = list(pool.map(tidy.passes, units)).count(False)
    print(f"clang-tidy: {failures} of {len(units)} units have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
