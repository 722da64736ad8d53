#!/usr/bin/env python3
"""Compare Graft with ONNX Runtime on seeded variations of single operators.

Where the two differ, the reference evaluator of the onnx package has the last word. Variations that
ONNX Runtime refuses are left out. Flags after `--` go to `graft run`.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator
from operator_variations import FAMILIES, Array, Case, Dice


def make_model(case: Case, x: Array) -> onnx.ModelProto:
    names = [f"x{i}" if operand is not None else "" for i, operand in enumerate(case.operands)]
    while not names[-1]:
        names.pop()
    outputs = [f"y{i}" for i in range(case.outputs)]
    domain, _, operator = case.operator.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, domain=domain, **case.attributes)],
        "variation",
        [helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            onnx.numpy_helper.from_array(operand, name)
            for name, operand in zip(names[1:], case.operands[1:], strict=False)
            if operand is not None
        ],
    )
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def agree(actual: list[Array], expected: list[Array]) -> bool:
    return all(
        (a.dtype, a.shape) == (e.dtype, e.shape) and np.allclose(a, e, 1e-4, 2e-5, equal_nan=True)
        for a, e in zip(actual, expected, strict=True)
    )


def compare(case: Case, command: list[str], folder: Path) -> str:
    x = np.asarray(case.operands[0])
    model = make_model(case, x)
    try:
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x0": x})
    except Exception:  # Its errors share no other base.
        return "left out"

    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", x)
    files = [f"{folder}/model.onnx", f"--input={folder}/x.npy", f"--output-dir={folder}"]
    if subprocess.run([*command, *files], check=False).returncode != 0:
        return "failed"
    actual = [np.load(folder / f"output_{i}.npy") for i in range(case.outputs)]
    if agree(actual, expected):
        return "agreed"
    try:
        standard = [np.asarray(y) for y in ReferenceEvaluator(model).run(None, {"x0": x})]
        return "followed the standard" if agree(actual, standard) else "differed"
    except Exception:  # It does not implement every operator, and then has no word to give.
        return "differed"


def main() -> int:
    families = {family.__name__: family for family in FAMILIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"default: all of {', '.join(families)}")
    parser.add_argument("--graft", default="build/bin/graft")
    parser.add_argument("--seeds", type=int, default=100, help="how many for each family")
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:cut])
    command = [arguments.graft, "run", "--no-cache", *sys.argv[cut + 1 :]]

    onnxruntime.set_default_logger_severity(4)
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.families or families:
            for seed in range(arguments.seeds):
                case = families[name](Dice(seed))
                outcome = compare(case, command, Path(folder))
                outcomes[outcome] += 1
                if outcome not in ("agreed", "left out"):
                    shape = np.asarray(case.operands[0]).shape
                    print(outcome, name, seed, case.operator, case.opset, shape, case.attributes)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return 1 if outcomes["failed"] + outcomes["differed"] else 0


if __name__ == "__main__":
    sys.exit(main())
