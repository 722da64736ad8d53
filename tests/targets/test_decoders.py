"""The operators of language models, on each kind of kernel."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from backends import CPUS, OPENCL, compiled
from decoder_graphs import (
    angles,
    block_gather,
    block_product,
    group_attention,
    one_node,
    random_blocks,
    rotation,
    small_decoder,
)
from onnx_text import assert_follows_standard, assert_same, normal, parse

import graft

REFERENCE = {"target": "reference"}
COUNT = int(os.environ.get("GRAFT_DECODER_COUNT", "18"))
CASES = [(make, seed) for make in (block_product, group_attention) for seed in range(COUNT)]
CASES += [(make, seed) for make in (block_gather, rotation) for seed in range(COUNT // 4)]


@pytest.mark.parametrize(("make", "seed"), CASES)
def test_an_operator_follows_its_formula(make, seed):
    model, feeds, expected = make(seed)
    others = CPUS[1:] if make is block_product else [CPUS[1 + seed % 2]]
    others += [OPENCL[seed % 3]] if seed % 5 == 0 else []  # Its driver takes seconds for each.
    for settings in ({}, REFERENCE, *others):
        assert_same(compiled(model, **settings).run(feeds), expected)


@pytest.mark.parametrize("settings", [{}, REFERENCE, OPENCL[1]], ids=str)
@pytest.mark.parametrize("spoilt", [np.nan, np.inf])
def test_a_rounded_product_loses_no_nan(spoilt, settings):
    model, feeds, _ = block_product(0)
    feeds["x"][0, 0, 3] = spoilt
    y = compiled(model, **settings)(**feeds)
    assert np.isnan(y[0, 0]).all()
    assert np.isnan(y).sum() == y.shape[2]


@pytest.mark.parametrize("settings", [{}, REFERENCE, OPENCL[1]], ids=str)
def test_a_gathered_index_out_of_range_gives_zeros(settings):
    model, feeds, (expected,) = block_gather(0)
    feeds["ids"][:, 0] = 37, -(1 << 40)
    expected[:, 0] = 0
    assert_same(compiled(model, **settings)(**feeds), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["INT4", "UINT4", "INT8"])
@pytest.mark.parametrize("zeros", ["", ", z"])
def test_blocks_behind_dequantize_linear_stay_packed(zeros, dtype, axis, command):
    kind = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, dtype))
    steps = np.random.default_rng(0).integers(0, 16, (64, 64)) - (0 if dtype == "UINT4" else 8)
    each = (2, 64) if axis == 0 else (64, 2)
    text = f"""(float[n, 64] x) => (y) {{
        real = DequantizeLinear <axis = {axis}, block_size = 32> (w, s{zeros})
        t = {"Transpose" if axis else "Identity"}(real) y = MatMul(x, t) }}"""
    z = steps[:2].reshape(each).astype(kind)
    model = parse(text, w=steps.astype(kind), s=normal(*each), z=z)
    assert_follows_standard(model, [normal(1, 64)], [normal(9, 64)])
    onnx.save(model, "model.onnx")
    assert f"f32*u{dtype[-1]}" in plan_of(command, "model.onnx")


def plan_of(command, path):
    done = command("compile", path, "-o", "m.graft", "--open-dims", "--config", "cpu.dump=plan")
    return done.stdout + done.stderr


def test_a_layer_has_four_products_and_no_norm_of_its_own(command):
    onnx.save(small_decoder(layers=3), "model.onnx")
    kernels = [line for line in plan_of(command, "model.onnx").splitlines() if "->" in line]
    assert sum("matmul 1x" in line for line in kernels) == 3 * 4 + 1
    assert all("round blocks" in line for line in kernels if "rms_norm" in line)


def test_products_that_round_differently_stay_apart():
    random = np.random.default_rng(0)
    (first, _), (second, matrix) = (random_blocks(random, 5, 2, 32, 4, "none") for _ in range(2))
    product = "com.microsoft.MatMulNBits <K = 64, N = 5, block_size = 32, accuracy_level ="
    text = f"""(float[3, 64] x) => (a, b) {{
        a = {product} 4> (x, w, scales) b = {product} 0> (x, v, s) }}"""
    model = compiled(parse(text, **first, v=second["w"], s=second["scales"]))
    assert_same(model(normal(3, 64))[1], (normal(3, 64) @ matrix.T).astype("f4"))


def test_tied_weights_are_stored_once():
    w, scales = np.random.default_rng(0).integers(0, 256, (4096, 8, 16), "u1"), normal(4096, 8)
    text = """(int64[1, n] ids) => (y) { rows = Reshape(w, flat)
        x = com.microsoft.GatherBlockQuantized <block_size = 32> (rows, ids, s)
        y = com.microsoft.MatMulNBits <K = 256, N = 4096, block_size = 32, accuracy_level = 4>
            (x, w, s) }"""
    compiled(parse(text, w=w, s=scales, flat=np.array([4096, -1]))).save("m.graft")
    assert Path("m.graft").stat().st_size < 1.1 * (w.nbytes + scales.nbytes)


@pytest.mark.parametrize("settings", [{}, REFERENCE, OPENCL[0]], ids=str)
def test_hostile_lengths_are_invalid_input(settings):
    feeds = {"q": normal(1, 2, 64), "past_k": normal(1, 1, 4, 16), "past_v": normal(1, 1, 4, 16)}
    feeds |= {"last": np.array([5], "i4"), "total": np.array(6, "i4"), "ids": np.array([[4, 5]])}
    order, outputs = "q k v past_k past_v last total cos sin ids", ["y", "keys", "values"]
    heads = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    source, _ = one_node("GroupQueryAttention", feeds, angles(8, 8), order, outputs, **heads)
    model = compiled(source, dims={}, **settings)
    right = model.run(feeds)
    for wrong in (
        *({"last": [last]} for last in (6, 0, -1, -9, 2**31 - 1, -(2**31))),
        *({"total": total} for total in (5, 1, 0, -1)),
        {"last": [7], "total": 8},  # The past would have six rows.
        *({"ids": [[4, position]]} for position in (8, -1, 2**62)),
    ):
        with pytest.raises(graft.InvalidInputError):
            model.run(feeds | {name: np.array(v, feeds[name].dtype) for name, v in wrong.items()})
    assert_same(model.run(feeds), right)


@pytest.mark.parametrize("settings", [{}, REFERENCE], ids=str)
@pytest.mark.parametrize("capacity", [4, 5, 9])
def test_a_cache_of_a_window_gives_what_a_whole_one_gives(capacity, settings):
    def attention(evicts):
        text = f"""(float[1, n, 64] q, float[1, 1, c, 16] k, float[1, 1, c, 16] v,
            int32[1] last, int32 total) => (y, keys, values) {{
            y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1,
            do_rotary = 1, local_window_size = 4, sliding_window_cache = {evicts}>
            (q, "", "", k, v, last, total, cos, sin) }}"""
        return compiled(parse(text, **angles(40, 8)), **settings).new_state()

    whole, window = attention(0), attention(1)
    assert window["k"].shape == (1, 1, 4, 16)
    window["k"] = window["v"] = np.zeros((1, 1, capacity, 16), "f4")
    total = resident = 0
    for steps in (3, 1, 1, 1, 12, 1, 2, 1, 1, 1, 7):
        total += steps
        feeds = {"q": normal(total, steps, 64)[:1], "last": [total - 1], "total": total}
        assert_same(window.run(feeds), whole.run(feeds))
        for _ in range(steps):
            resident = resident + 1 if resident < capacity else 4
        assert_same(window["k"][:, :, :resident], whole["k"][:, :, total - resident : total])


def test_multi_head_attention_reads_a_cache():
    text = """(float[1, n, 32] q, float[1, n, 32] k, float[1, 2, p, 16] past) => (y, keys, z) {
        y, keys, values = com.microsoft.MultiHeadAttention <num_heads = 2>
            (q, k, k, "", "", "", past, past)
        z = com.microsoft.MultiHeadAttention <num_heads = 2> (q, keys, values) }"""
    q, k, past = normal(1, 3, 32), normal(1, 3, 32)[:, ::-1], normal(1, 2, 5, 16)
    y, keys, z = compiled(parse(text))(q, k, past)
    assert_same(keys, np.concatenate([past, k.reshape(1, 3, 2, 16).transpose(0, 2, 1, 3)], 2))
    weights = np.exp(np.einsum("nhd,hkd->nhk", q.reshape(3, 2, 16), keys[0]) / 4)
    expected = np.einsum("nhk,hkd->nhd", weights / weights.sum(-1, keepdims=True), keys[0])
    assert_same([y, z], [expected.reshape(q.shape)] * 2)
