"""Level 3 may change rounding, but not a result that is exact or discrete."""

import json

import numpy as np
import onnx
import pytest
from onnx_text import parse

import graft

CHANNELS = 32
SHAPE = f"1, {CHANNELS}, 32, 32"
FILTERS = (CHANNELS, CHANNELS, 3, 3)
RANDOM = np.random.default_rng(0)
TRAINED = RANDOM.standard_normal(FILTERS, "f4")
MASK = (RANDOM.random((1, CHANNELS, 32, 32)) < 0.002).astype("f4")


def convolution(tail, weights):
    text = f"(float[{SHAPE}] x) => (y) {{ c = Conv <pads = [1, 1, 1, 1]> (x, w) {tail} }}"
    return parse(text, w=weights.astype("f4"), zero=np.float32(0), seven=np.float32(7))


def results(model):
    with graft.PassContext(0):
        exact = graft.compile(model, target="reference")(MASK)
    return graft.compile(model)(MASK), exact


@pytest.mark.parametrize(
    "weights",
    [
        np.ones(FILTERS),
        RANDOM.integers(-200, 200, FILTERS) / 8,
        np.concatenate([TRAINED[1:], np.ones((1, *FILTERS[1:]))]),
    ],
    ids=["counts", "eighths", "one filter among trained ones"],
)
def test_whole_numbers_stay_whole(weights):
    got, exact = results(convolution("y = Identity(c)", weights))
    np.testing.assert_array_equal(got[0, -1], exact[0, -1])


@pytest.mark.parametrize(
    "weights",
    [abs(TRAINED), np.eye(CHANNELS)[..., None, None] * TRAINED[0, 0]],
    ids=["blur", "each channel"],
)
def test_zeros_stay_zeros_through_hand_made_filters(weights):
    got, exact = results(convolution("y = Identity(c)", weights))
    assert (exact == 0).any()
    np.testing.assert_array_equal(got == 0, exact == 0)


@pytest.mark.parametrize(
    "tail",
    [
        "y = Greater(c, zero)",
        "y = Cast <to = 9> (c)",
        "y = Sign(c)",
        "a = Abs(c) p = MaxPool <kernel_shape = [2, 2]> (a) y = Ceil(p)",
    ],
)
def test_a_result_that_is_compared_rounded_or_cast_keeps_its_zeros(tail):
    got, exact = results(convolution(tail, TRAINED))
    np.testing.assert_array_equal(got, exact)


def test_a_divisor_is_not_folded_into_a_count():
    weights = np.tri(CHANNELS)[..., None, None] * np.ones(FILTERS)
    model = parse(
        f"(float[{SHAPE}] x) => (y) {{ c = Conv(x, w) d = Div(c, taps) y = Floor(d) }}",
        w=weights.astype("f4"),
        taps=weights.sum((1, 2, 3), dtype="f4")[:, None, None],
    )
    np.testing.assert_array_equal(graft.compile(model)(np.ones_like(MASK)), 1)


@pytest.mark.parametrize(
    "tail",
    ["y = Relu(c)", "y = PRelu(c, seven)", "y = Elu(c)", "d = Conv(c, w) y = ArgMax(d)"],
)
def test_trained_layers_keep_winograd(tail, command):
    onnx.save(convolution(tail, TRAINED), "model.onnx")
    tasks = json.loads(command("tasks", "model.onnx", "--json").stdout)
    assert sum("winograd" in task["name"] for task in tasks) == 1


def test_a_transposed_convolution_has_no_kernel_for_each_step_of_its_stride(command):
    stride = 4096
    weights, bias, x = TRAINED[:2, :3, :1, :2], TRAINED[0, :3, 0, 0], TRAINED[:1, :2]
    model = parse(
        f"""(float[1, 2, 3, 3] x) => (y) {{
              y = ConvTranspose <strides = [2, {stride}], pads = [0, 1, 0, 0]> (x, w, b) }}""",
        w=weights,
        b=bias,
    )
    compiled = graft.compile(model)
    np.testing.assert_allclose(compiled(x), graft.compile(model, target="reference")(x), 1e-5, 1e-6)
    onnx.save(model, "model.onnx")
    plan = command("compile", "model.onnx", "-o", "m.graft", "--config", "cpu.dump=plan")
    assert 0 < (plan.stdout + plan.stderr).count(" tasks\n") < 10
