#!/usr/bin/env python3
"""Run clang-tidy on every file of a build, except those that passed before exactly as they are."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Earlier versions also search the system's headers, which takes three times as long.
TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graft-dev/tidy"
KEEP_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Unit:
    file: Path
    directory: Path
    command: list[str]


def sources_of(file: Path, build: Path) -> list[Path]:
    """Return the file, or if CMake wrote it, the project's files that it includes."""
    if not file.resolve().is_relative_to(build):
        return [file.resolve()]
    included = re.findall(r'#include "(.*)"', file.read_text())
    return [Path(name).resolve() for name in included]


def read_units(build: Path, under: list[Path]) -> list[Unit]:
    """List those with sources under these paths, the largest first so that jobs end together."""
    entries = json.loads((build / "compile_commands.json").read_text())
    units: dict[tuple[Path, ...], Unit] = {}
    for entry in entries:
        unit = Unit(Path(entry["file"]), Path(entry["directory"]), shlex.split(entry["command"]))
        sources = sources_of(unit.file, build)
        if any(source.is_relative_to(path.resolve()) for source in sources for path in under):
            units[tuple(sources)] = unit
    order = sorted(units, key=lambda sources: -sum(source.stat().st_size for source in sources))
    return [units[sources] for sources in order]


def output_of(command: list[str], directory: Path = ROOT) -> bytes:
    return subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, check=True).stdout


def fingerprint(unit: Unit, build: Path, version: bytes) -> str:
    """Hash all that decides the verdict, but not where the checkout lies."""
    output_flag = unit.command.index("-o")
    command = unit.command[:output_flag] + unit.command[output_flag + 2 :]
    # Unlike a full preprocessing, this keeps comments such as NOLINT, and the macros.
    source = output_of([*command, "-E", "-C", "-fdirectives-only"], unit.directory)
    config = output_of([TIDY, "-p", str(build), "--dump-config", str(unit.file)])
    everything = b"\0".join([version, config, shlex.join(command).encode(), source])
    return hashlib.sha256(everything.replace(bytes(ROOT), b"")).hexdigest()


def passes(unit: Unit, build: Path, version: bytes) -> bool:
    record = PASSED / fingerprint(unit, build, version)
    if not record.exists():
        command = [TIDY, "-p", str(build), "--quiet", str(unit.file)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout + done.stderr, flush=True)
            return False
    record.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("under", type=Path, nargs="*", default=[ROOT], help="check only these")
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()

    PASSED.mkdir(parents=True, exist_ok=True)
    for record in PASSED.iterdir():
        if record.stat().st_mtime < time.time() - KEEP_SECONDS:
            record.unlink(missing_ok=True)

    version = output_of([TIDY, "--version"])
    units = read_units(build, arguments.under)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda unit: passes(unit, build, version), units))
    print(f"clang-tidy: {sum(verdicts)} of {len(units)} units pass")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
