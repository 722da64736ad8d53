#!/usr/bin/env python3
"""Run the operator tests of the installed `onnx` package through the package `graft`.

Each passes, is refused as unsupported, is wrong, or fails in another way. Tests whose inputs or
outputs are no tensors of real numbers are counted apart. Exits 1 if any is wrong or fails, or if
the standard has an opset that the importer does not know.
"""

import argparse
import copy
import functools
import logging
import multiprocessing
import os
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import graft

DEFAULT_FLOOR = 1e-7  # The absolute tolerance of a test that sets none.
BF16_TOLERANCE = 2**-6  # As in the standard's own runner.
# Tests whose expected values the standard's own evaluator gets wrong. They run, and are listed.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "ONNX 1.24 counts the cells that ceil_mode adds; the same test of 1.22, ONNX Runtime and "
        "PyTorch do not"
    ),
}
# Their expected values are one draw of NumPy's generator.
DISPUTED |= {
    f"test_bernoulli{kind}{form}": "the standard leaves the generator open"
    for kind in ("", "_double", "_seed")
    for form in ("", "_expanded")
}
OUTCOMES = ("passed", "refused", "wrong", "failed", "disputed", "of other types")


@functools.cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases()}


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    is_tensor = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind not in "OSUc"
    return np.asarray(value) if is_tensor else None


def difference(actual, expected, case):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
    if expected.dtype.itemsize == 1 and "float" in expected.dtype.name:
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        same = np.isclose(actual, expected, 0, 0, equal_nan=True)
    elif "float" in expected.dtype.name:
        share = max(case.rtol, BF16_TOLERANCE if expected.dtype.name == "bfloat16" else 0)
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        # Where terms cancel, the expected value is rounding noise itself.
        noise = np.finfo(np.float32).eps * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        floor = max(case.atol, noise) if case.atol == DEFAULT_FLOOR else case.atol
        same = np.isclose(actual, expected, share, floor, equal_nan=True)
    else:
        same = actual == expected
    if np.all(same):
        return None
    at = np.unravel_index(np.argmin(same), expected.shape)
    return f"{np.sum(~same)} of {expected.size} differ, first {actual[at]} for {expected[at]}"


def with_open_extents(model):
    opened = copy.deepcopy(model)
    for number, port in enumerate(opened.graph.input):
        # The length of a list of axes or sizes is often a rank.
        is_list = port.type.tensor_type.elem_type == onnx.TensorProto.INT64
        dims = port.type.tensor_type.shape.dim
        for axis, dim in enumerate([] if is_list and len(dims) == 1 else dims):
            dim.dim_param = f"extent_{number}_{axis}"
    return opened


def check(name, target, is_open, config):
    """Return the test's outcome and a line of detail."""
    case = all_cases()[name]
    inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
    if any(value is None for value in inputs + outputs):
        return "of other types", ""
    feeds = {port.name: array for port, array in zip(case.model.graph.input, inputs, strict=False)}
    try:
        model, examples = (with_open_extents(case.model), None) if is_open else (case.model, feeds)
        with graft.PassContext(config=config):
            results = graft.compile(model, inputs=examples, target=target, threads=1).run(feeds)
    except graft.Error as error:
        return "refused" if error.code == "unsupported" else "failed", str(error)
    for index, (actual, expected) in enumerate(zip(results, outputs, strict=True)):
        if detail := difference(actual, expected, case):
            if name in DISPUTED:
                return "disputed", DISPUTED[name]
            return "wrong", f"output {index}: {detail}"
    return "passed", ""


def knows_newest_opset():
    """Tell by the notice that a newer one gets."""
    records = []
    logger = logging.getLogger("graft")
    handler = logging.Handler()
    handler.emit = records.append
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    header = f'<ir_version: 10, opset_import: ["": {onnx.defs.onnx_opset_version()}]>'
    model = onnx.parser.parse_model(header + "g (float x) => (float y) { y = Relu(x) }")
    graft.compile(model, target="reference")
    for record in records:
        print(record.getMessage())
    return not records


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", help="by default cpu, and then reference")
    parser.add_argument("--config", action="append", default=[], metavar="KEY=TEXT")
    parser.add_argument("--no-fallback", action="store_true", help="as for the command")
    parser.add_argument("--refusals", action="store_true", help="list those too")
    parser.add_argument("--open", action="store_true", help="with each axis an open dimension")
    parser.add_argument("pattern", nargs="?", default="", help="run the tests that it is found in")
    arguments = parser.parse_args()
    logging.getLogger("graft").addHandler(logging.NullHandler())

    names = [name for name in sorted(all_cases()) if re.search(arguments.pattern, name)]
    is_sound = bool(names)
    config = {"fallback": not arguments.no_fallback}
    config.update(setting.split("=", 1) for setting in arguments.config)
    forking = multiprocessing.get_context("fork")  # The workers inherit the tests.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), forking) as pool:
        for target in arguments.target or ["cpu", "reference"]:
            counts = Counter()
            verdicts = pool.map(
                functools.partial(check, target=target, is_open=arguments.open, config=config),
                names,
                chunksize=8,
            )
            for name, (outcome, detail) in zip(names, verdicts, strict=True):
                counts[outcome] += 1
                if detail and (outcome != "refused" or arguments.refusals):
                    print(f"{outcome}: {name}: {detail}", flush=True)
            summary = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
            print(f"ONNX {onnx.__version__} on {target}: {summary}", flush=True)
            is_sound &= counts["wrong"] + counts["failed"] == 0
    return 0 if knows_newest_opset() and is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
