"""Quantised models give the same integers on every multiplier, and stay in bytes on the way."""

import json
import os

import numpy as np
import onnx
import pytest
from backends import CPUS, FLAGS, MULTIPLIERS, OPENCL, compiled
from onnx_text import parse
from quantized_graphs import FORMS, LAYERS, quantized_model, random_bytes

RANDOM = np.random.default_rng(0)
GRAPHS = int(os.environ.get("GRAFT_QUANTIZED_COUNT", "12"))


def assert_identical(model, x, all_settings, dims=None):
    expected = compiled(model, target="reference", dims=dims).run({"x": x})
    for settings in all_settings:
        actual = compiled(model, dims=dims, **settings).run({"x": x})
        for pair in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(*pair, strict=True, err_msg=str(settings))


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graphs_give_the_same_integers_everywhere(seed):
    is_open = seed % 4 == 3
    model, x = quantized_model(seed, FORMS[seed % 3], 5, is_open=is_open)
    ranges = dict(zip("nhw", ((size, 40) for size in np.delete(x.shape, 1)), strict=True))
    assert_identical(model, x, [*CPUS, OPENCL[seed // 3 % 3]], ranges if is_open else None)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_fused_layer_is_within_a_step_of_the_model_as_written(layer, form):
    for seed in range(GRAPHS // 2):
        model, x = quantized_model(seed, form, [layer])
        written = compiled(model, 0, target="reference")(x).astype(int)
        fused = compiled(model)(x)
        # Only where the quotient is a tie but for rounding. Two layers may add their steps.
        assert abs(fused - written).max() <= (2 if layer == "residual" else 1), seed
        assert np.count_nonzero(fused != written) <= 1 + written.size // 500, seed
        np.testing.assert_array_equal(compiled(model, 1, target="reference")(x), written)


@pytest.mark.parametrize("multiplier", MULTIPLIERS)
@pytest.mark.parametrize(("depth", "columns"), [(2, 5), (23, 37), (64, 6), (1000, 130)])
@pytest.mark.parametrize(("left", "right"), [("u1", "i1"), ("i1", "u1")])
def test_a_multiplier_matches_plain_loops_at_the_extremes(
    multiplier, depth, columns, left, right, command
):
    w = random_bytes(RANDOM, (depth, columns), np.dtype(right))
    w[:, 0] = np.iinfo(right).min
    x0, w0 = np.array(7, left), random_bytes(RANDOM, columns, np.dtype(right))
    text = f"({np.dtype(left).name}[n, {depth}] x) => (y) {{ y = MatMulInteger(x, w, x0, w0) }}"
    source = parse(text, w=w, x0=x0, w0=w0)
    model = compiled(source, **MULTIPLIERS[multiplier])
    for rows in (1, 7, 31):
        x = random_bytes(RANDOM, (rows, depth), np.dtype(left))
        x[0] = np.iinfo(left).max
        np.testing.assert_array_equal(model(x), (x.astype(int) - x0) @ (w.astype(int) - w0))
    onnx.save(source, "model.onnx")
    config = {"cpu.dump": "plan", **MULTIPLIERS[multiplier]}
    flags = [word for key, value in config.items() for word in ("--config", f"{key}={value}")]
    done = command("compile", "model.onnx", "-o", "model.graft", "--open-dims", *flags)
    assert f"multiplier {multiplier.removeprefix('1 ')}," in done.stdout + done.stderr


@pytest.mark.parametrize("form", ["qdq", "operators"])
def test_only_bytes_are_stored_between_layers(form, command):
    layers = ["conv", "max_pool", "depthwise", "residual", "gated", "concat", "residual", "conv"]
    for seed in range(4):
        model, _ = quantized_model(seed, form, layers)
        onnx.save(model, "model.onnx")
        done = command("compile", "model.onnx", "-o", "model.graft", "--config", "cpu.dump=plan")
        plan = (done.stdout + done.stderr).splitlines()
        stored = [line.split("->")[1].split()[1] for line in plan if "->" in line]
        assert len(stored) >= len(layers) - 2
        assert not [tensor for tensor in stored if tensor.startswith("f32")], seed


@pytest.mark.parametrize("settings", [*CPUS, OPENCL[1]], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_quantising_rounds_to_even_before_the_zero_point_and_saturates(dtype, settings):
    x = np.array([*np.arange(-9, 9) * 1.5, np.inf, -np.inf, 3e9, -3e9, 1e38, -0.0, np.nan], "f4")
    text = f"(float[{len(x)}] x) => (y) {{ y = QuantizeLinear(x, s, z) }}"
    actual = compiled(parse(text, s=np.float32(3), z=np.array(3, dtype)), **settings)(x)
    limits = np.iinfo(dtype)
    expected = np.nan_to_num(np.clip(np.rint(x / 3) + 3, limits.min, limits.max))
    np.testing.assert_array_equal(actual, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("lanes", [4, 16])
def test_a_dynamic_range_covers_the_whole_tensor_and_zero(lanes):
    text = """(float[n, 5, w] x) => (y, scale, zero) {
        t = Transpose <perm = [2, 0, 1]> (x) y, scale, zero = DynamicQuantizeLinear(t) }"""
    model = compiled(parse(text), **{"cpu.lanes": lanes})
    reference = compiled(parse(text), target="reference")
    for shape in [(1, 5, 1), (3, 5, 33), (7, 5, 3001)]:
        x = RANDOM.standard_normal(shape, "f4")
        spoilt = [np.where(x == x.flat[-1], value, x) for value in (np.nan, -np.nan, np.inf, -99)]
        for given in (x, abs(x), -abs(x), 0 * x, *spoilt):
            for pair in zip(model(given), reference(given), strict=True):
                np.testing.assert_array_equal(*pair)


def test_a_sum_that_would_overflow_32_bits_stays_in_floats():
    depth = 70_000
    text = f"""(uint8[1, {depth}] x) => (y) {{
        a = DequantizeLinear(x, one) b = DequantizeLinear(w, one) y = MatMul(a, b) }}"""
    model = compiled(parse(text, w=np.full((depth, 2), -128, "i1"), one=np.float32(1)))
    np.testing.assert_allclose(model(np.full((1, depth), 255, "u1")), -128 * 255 * depth, 1e-3)


def test_the_profile_holds_a_product_of_bytes_to_the_integer_peak(command):
    w = random_bytes(RANDOM, (64, 64), np.dtype("i1"))
    onnx.save(parse("(uint8[64, 64] x) => (y) { y = MatMulInteger(x, w) }", w=w), "model.onnx")
    flags = ["--profile", "--json", "--runs", 3, "--config", "cpu.dot=vnni"]
    profile = json.loads(command("bench", "model.onnx", *flags).stdout)
    (kernel,) = profile["kernels"]
    peak = 4 * profile["peak_gflops"]["cpu"]
    assert kernel["peak_fraction"] == pytest.approx(kernel["gflops"] / peak)


@pytest.mark.skipif("sse2" not in FLAGS, reason="it emulates this architecture")
def test_an_artifact_needs_vnni_only_if_it_multiplies_bytes(command, build, run):
    w = random_bytes(RANDOM, (8, 8), np.dtype("i1"))
    floats = parse("(float[8, 8] x) => (y) { y = MatMul(x, w) }", w=w.astype("f4"))
    integers = parse("(uint8[8, 8] x) => (y) { y = MatMulInteger(x, w) }", w=w)
    bench = ["qemu-x86_64", "-cpu", "Haswell", build / "bin/graft", "bench", "m.graft", "--runs", 1]
    for model, status in (floats, 0), (integers, 3):
        onnx.save(model, "model.onnx")
        command("compile", "model.onnx", "-o", "m.graft", "--cpu", "alderlake")
        assert ("avxvnni" in run(*bench, status=status).stderr) == (status != 0)
