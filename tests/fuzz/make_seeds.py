#!/usr/bin/env python3
"""Write the valid files that a fuzzer starts from."""

import argparse
import io
import itertools
import json
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).resolve().parents[2]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def tensor_file() -> Iterator[bytes]:
    versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
    for dtype, shape in zip(DTYPES, itertools.cycle([(2, 3), (), (2, 1, 2), (0, 2), (5,)])):
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
        for stored in array, np.asfortranarray(array.astype(array.dtype.newbyteorder())):
            file = io.BytesIO()
            np.lib.format.write_array(file, stored, next(versions))
            yield file.getvalue()
        tensor = numpy_helper.from_array(array, "x")
        yield tensor.SerializeToString()
        yield helper.make_tensor("x", tensor.data_type, shape, array.ravel()).SerializeToString()
    for save in np.savez, np.savez_compressed:
        file = io.BytesIO()
        save(file, np.eye(2), mask=np.ones(3, bool))
        yield file.getvalue()


GRAPH_START = """graft 1
symbol n: 1..8
input %x: f32[1, 2, 4, 4]
input %"a b": i64[n, min(n * 2 + 1, max(n / 2, 3 - 1))]
const %w: f32[2, 2, 1, 1] = [1, -0.5, inf, nan]
const %v: f32[2] = base64 "AACAPwAAAEA="
const %s: f32[] = [2e-3]
const %z: u8[] = [7]
const %i: i32[1] = [-1]
const %t: bool[] = [true]
"""
WINDOW = "strides = [2, 1], dilations = [1, 2], pads_before = [1, 0], pads_after = [0, 1]"
NODES = [
    *[f"{op}(%x)" for op in ["neg", "erf", "relu", "silu", "sigmoid", "hard_swish"]],
    *[f"{op}(%x, %s)" for op in ["add", "pow", "less"]],
    *[f"{op}(%x) {{axis = 1}}" for op in ["softmax", "log_softmax"]],
    *[f"{op}(%x, %w, %v) {{{WINDOW}, groups = 1}}" for op in ["conv", "conv_transpose"]],
    f'pool(%x) {{kind = "max", window = [2, 2], {WINDOW}}}',
    'select(%t, %x, %s) : f32[1, 2, 4, 4] from "a", "b\\x0a" meta {"p.k" = "v"}  # text',
    'cast(%x) {to = "f16"}',
    'bitcast(%x) {to = "u32"}',
    'wrap_index(%"a b") {extent = [n]}',
    "reshape(%x) {shape = [8, 4]}",
    'transpose(%"a b") {perm = [1, 0]}',
    "broadcast(%v) {shape = [n, 2]}",
    "slice(%v) {starts = [1], shape = [2], steps = [-1]}",
    "pad(%v, %s) {before = [n], after = [2]}",
    'concat(%"a b", %"a b") {axis = 0}',
    'gather(%x, %"a b") {axis = 2}',
    'scatter(%x, %i, %x) {combine = "add"}',
    "iota() {shape = [n + 1]}",
    'reduce(%x) {kind = "mean", axes = [2, 3]}',
    'scan(%x) {kind = "sum", axis = 3}',
    "matmul(%x, %x)",
    "clip(%x) {min = 0, max = inf}",
    "hard_sigmoid(%x) {alpha = 0.2, beta = 0.5}",
    'gelu(%x) {approximation = "tanh"}',
    "batch_norm(%x, %v, %v, %v, %v) {epsilon = 1e-5}",
    "layer_norm(%x, %s, %s) {axis = 3, epsilon = 1e-5}",
    "rms_norm(%x, %s) {axis = 3, epsilon = 1e-5}",
    "attention(%x, %x, %x, %s) {scale = 0.5}",
    "quantize(%x, %s, %z)",
    "dequantize(%z, %s, %z)",
]


def graph_text() -> Iterator[bytes]:
    for line in [*(f"%y = {node}" for node in NODES), "%y, %k = top_k(%x) {axis = 1, k = 2}"]:
        yield f"{GRAPH_START}{line}\noutput y = %y\n".encode()


def artifact() -> Iterator[bytes]:
    command = [str(ROOT / "build/bin/graft"), "compile", "/dev/stdin", "-o", "/dev/stdout"]
    flags = ["--target", "reference", "--opt-level", "0", "--no-cache"]
    for text in graph_text():
        for shapes in (["--shape", "n=2"], ["--open-dims"]):
            yield subprocess.check_output(command + flags + shapes, input=text)


def manifest() -> Iterator[bytes]:
    target = {
        "version": 1,
        "name": "t",
        "backends": ["b", "cpu"],
        "pipeline": ["p"],
        "arch": {"triple": "aarch64-linux-gnu", "cpu": "generic"},
        "config": {"p.n": 2, "p.on": True},
    }
    order = {"phase": "lower", "requires": ["q"], "after": ["q"], "before": ["r"]}
    attribute = {"name": "a", "type": "floats", "default": [0.5]}
    op = {"kind": "op", "name": "p.Op", "inputs": 2, "outputs": 2, "attributes": [attribute]}
    lossy = {"kind": "codegen", "name": "lossy", "tolerance": 0.1, "lossy_if": "p.on"}
    flag = {"key": "p.on", "default": False}
    yield json.dumps({"name": "p", "provides": [op, lossy], "config": [flag]}).encode()
    plugin = {
        "name": "p",
        "version": "1.0",
        "abi": [1, 2],
        "op_set": 1,
        "symbolic_extents": True,
        "provides": [
            {"kind": "pass", "level": 2, "opt_in": True, "backends": ["b"], **order},
            {"kind": "runtime", "name": "b", "device": "d", "own_threads": True, "tolerance": 0.1},
        ],
        "config": [
            {"key": "p.n", "type": "int", "default": 1, "help": "\u00e9"},
            {"key": "p.x", "default": 0.5},
            {"key": "p.s", "type": "string"},
        ],
        "targets": [target],
    }
    yield json.dumps(target).encode()
    yield json.dumps(plugin).encode()

    source = f"""#include "graft/plugin.h"
        GRAFT_MANIFEST({json.dumps(json.dumps(plugin))});
        const void* graft_plugin_entry(graft_str interface, graft_str name) {{ return 0; }}"""
    with tempfile.NamedTemporaryFile() as library:
        small = ["-s", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,--build-id"]
        command = ["cc", "-shared", *small, f"-I{ROOT}/sdk/include", "-xc", "-", "-o", library.name]
        subprocess.run(command, input=source.encode(), check=True)
        yield Path(library.name).read_bytes()


def onnx_model() -> Iterator[bytes]:
    """Yield the small models of ONNX's node tests, with the operands of shapes made constant."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        if not case.model or not case.data_sets:
            continue
        graph = case.model.graph
        for port, value in list(zip(graph.input, case.data_sets[0][0], strict=False)):
            if isinstance(value, np.ndarray | np.generic) and value.ndim < 2 and value.size <= 8:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
        if case.model.ByteSize() <= 2048:
            yield case.model.SerializeToString()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    seeds.__name__: seeds for seeds in [tensor_file, graph_text, artifact, manifest, onnx_model]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=SEEDS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[arguments.fuzzer]()):
        (arguments.folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
