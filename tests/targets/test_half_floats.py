"""Models in f16 and bf16 get the kernels of their f32 forms, and bf16 arithmetic is an option."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_text import normal, parse

import graft

TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def network(name, dtype):
    text = f"""({name}[1, 32, 24, 24] x) => (y) {{
        c = Conv <pads = [1, 1, 1, 1]> (x, filters) r = Relu(c)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        rows = Reshape(p, shape) m = MatMul(rows, w) y = Gelu(m) }}"""
    filters, w = normal(32, 32, 3, 3) / 17, normal(144, 4096) / 12
    return parse(text, filters=filters.astype(dtype), w=w.astype(dtype), shape=np.array([32, 144]))


def compile_with_plan(command, model):
    onnx.save(model, "model.onnx")
    done = command("compile", "model.onnx", "-o", "model.graft", "--config", "cpu.dump=plan")
    kernels = re.findall(r"^  (winograd|conv|matmul|max)", done.stdout + done.stderr, re.MULTILINE)
    return kernels, Path("model.graft").stat().st_size


@pytest.mark.parametrize("name", TYPES)
def test_a_model_of_16_bits_has_the_kernels_of_f32_and_half_the_weights(name, command):
    kernels, size = compile_with_plan(command, network(name, TYPES[name]))
    f32_kernels, f32_size = compile_with_plan(command, network("float", np.float32))
    assert kernels == f32_kernels == ["winograd", "max", "matmul"]
    assert size < 0.56 * f32_size

    x = normal(1, 32, 24, 24).astype(TYPES[name])
    model = network(name, TYPES[name])
    with graft.PassContext(0):
        expected = graft.compile(model, target="reference")(x).astype("f4")
    floor = 2 * float(ml_dtypes.finfo(TYPES[name]).eps) * abs(expected).max()
    np.testing.assert_allclose(graft.compile(model)(x).astype("f4"), expected, 0, floor)


@pytest.mark.parametrize("depth", [7, 64])
def test_bf16_arithmetic_rounds_the_operands_and_only_when_asked_for(depth):
    x, w = normal(9, depth), normal(depth, 37)
    model = parse(f"(float[9, {depth}] x) => (y) {{ y = MatMul(x, w) }}", w=w)
    np.testing.assert_allclose(graft.compile(model)(x), x.astype("f8") @ w, 0, 1e-5)
    with graft.PassContext(config={"cpu.bf16": True, "cpu.lanes": 16}):
        lossy = graft.compile(model)(x)
    x, w = (array.astype(ml_dtypes.bfloat16).astype("f8") for array in (x, w))
    np.testing.assert_allclose(lossy, x @ w, 0, 1e-5)


def test_verifying_allows_for_bf16_arithmetic(command):
    onnx.save(network("float", np.float32), "model.onnx")
    lossy = ["--config", "cpu.bf16=true", "--config", "cpu.lanes=16"]
    command("compile", "model.onnx", "-o", "m.graft", "--verify", "--report", "r.json", *lossy)
    assert json.loads(Path("r.json").read_text())["errors"] == []
