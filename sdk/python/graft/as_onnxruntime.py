"""Run a Python program with Graft in the place of ONNX Runtime."""

import argparse
import runpy
import sys
from pathlib import Path

from graft._ort.replace import replace_onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser("python -m graft.as_onnxruntime", description=__doc__)
    parser.add_argument(
        "--no-fallback", action="store_true", help="fail on a model that Graft refuses"
    )
    parser.add_argument("-m", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its arguments")
    arguments = parser.parse_args()
    if not arguments.program:
        parser.error("name a script")
    sys.argv[:] = program, *_ = arguments.program
    if not arguments.m and not Path(program).exists():
        parser.error(f"there is no script {program}")
    replace_onnxruntime(fallback=not arguments.no_fallback)
    if arguments.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(program).resolve().parent)  # As Python does for a script.
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
