"""What the planner promises of products, weights and partitions, against NumPy's plain loops."""

import gc
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_text import parse

import graft

RANDOM = np.random.default_rng(0)
MEGABYTE = 1 << 20
KERNELGEN = [
    {"target": "cpu", "cpu.lanes": 4},
    {"target": "cpu", "cpu.lanes": 8},
    {"target": "cpu", "cpu.lanes": 16},
    {"target": "opencl", "opencl.family": "desktop"},
]


def compiled(model, target="cpu", **config):
    with graft.PassContext(config={"fallback": target == "clml", **config}):
        return graft.compile(model, target=target)


@pytest.fixture
def plan_of(command):
    def plan_of(model, *flags):
        onnx.save(model, "model.onnx")
        flags = ["--open-dims", "--config", "cpu.dump=plan", *flags]
        done = command("compile", "model.onnx", "-o", "model.graft", *flags)
        return done.stdout + done.stderr

    return plan_of


def artifact_bytes(model):
    model.save("model.graft")
    return Path("model.graft").stat().st_size


def small_integers(shape, dtype):
    """Return values whose products add up exactly in every type."""
    return RANDOM.integers(-3, 4, shape).astype(dtype)


def onnx_name(dtype):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.TensorProto.DataType.Name(code).lower(), code


@pytest.mark.parametrize("settings", KERNELGEN, ids=lambda s: "-".join(map(str, s.values())))
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("f4", "f4"),
        ("f4", "f2"),
        ("f4", ml_dtypes.bfloat16),
        ("f2", "f2"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        ("f8", "f8"),
        ("i4", "i4"),
        ("i8", "i8"),
    ],
    ids=lambda dtype: np.dtype(dtype).name,
)
def test_a_widening_multiplier_matches_plain_loops(left, right, settings):
    name, code = onnx_name(left)
    weights = small_integers((22, 37), right)
    text = f"({name}[n, 22] x) => (y) {{ v = Cast <to = {code}> (w) y = MatMul(x, v) }}"
    model = compiled(parse(text, w=weights), **settings)
    for rows in (1, 7, 31):
        x = small_integers((rows, 22), left)
        np.testing.assert_array_equal(model(x).astype("f8"), x.astype("f8") @ weights.astype("f8"))


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8"])
def test_the_end_of_an_open_line_is_neither_overrun_nor_left_out(dtype, lanes):
    name, _ = onnx_name(dtype)
    model = compiled(
        parse(
            f"""({name}[n, w] x, {name}[w] d, bool[n, w] keep) => (y, big, most) {{
            q = Div(x, d) y = Where(keep, q, x) big = Greater(x, d)
            most = ReduceMax(x, last) }}""",
            last=np.array([1]),
        ),
        **{"cpu.lanes": lanes},
    )
    for width in (1, 3, 15, 16, 17, 63, 65, 130):
        d = RANDOM.choice([-2, 1, 2], width).astype(dtype)
        x = (RANDOM.integers(-20, -1, (3, width)) * 2).astype(dtype)
        keep = RANDOM.random((3, width)) < 0.5
        y, big, most = model(x, d, keep)
        np.testing.assert_array_equal(y, np.where(keep, x / d, x))
        np.testing.assert_array_equal(big, x > d)
        np.testing.assert_array_equal(most, x.max(1, keepdims=True))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("stored", ["f2", ml_dtypes.bfloat16], ids=["f16", "bf16"])
@pytest.mark.parametrize("is_widened", [False, True])
def test_weights_of_16_bits_stay_so(is_widened, stored, target):
    weights = RANDOM.standard_normal((1024, 1024)).astype(stored)
    name, code = onnx_name("f4" if is_widened else stored)
    text = f"({name}[8, 1024] x) => (y) {{ v = Cast <to = {code}> (w) y = MatMul(x, v) }}"
    assert artifact_bytes(compiled(parse(text, w=weights), target)) < 1.1 * weights.nbytes


@pytest.mark.parametrize("target", ["cpu", "opencl", "clml", "reference"])
def test_a_weight_that_many_products_share_is_stored_once(target):
    weights = np.eye(512, dtype="f4")[RANDOM.permutation(512)] * np.float32(1 + 2**-20)
    products = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(200))
    model = compiled(parse(f"(float[2, 512] x0) => (x200) {{ {products} }}", w=weights), target)
    assert artifact_bytes(model) < 3 * MEGABYTE
    x = expected = RANDOM.standard_normal((2, 512), "f4")
    for _ in range(200):
        expected = expected @ weights
    np.testing.assert_allclose(model(x), expected, 1e-6)


def test_the_steps_of_an_lstm_share_its_weights():
    weights = {name: RANDOM.standard_normal((1, 1024, 256), "f4") / 16 for name in "wr"}
    text = "(float[100, 1, 256] x) => (y) { y = LSTM <hidden_size = 256> (x, w, r) }"
    model = compiled(parse(text, **weights))
    assert artifact_bytes(model) < 3 * MEGABYTE
    x = RANDOM.standard_normal((100, 1, 256), "f4")
    np.testing.assert_allclose(model(x), compiled(parse(text, **weights), "reference")(x), 0, 1e-4)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8"])
def test_kernels_that_differ_in_a_constant_are_one(dtype, plan_of):
    factors = np.array([-128, -7, -2, 3, 5, 127], dtype)
    name, _ = onnx_name(dtype)
    outputs = [f"y{i}" for i in range(len(factors))]
    nodes = " ".join(f"{y} = Mul(x, c{y})" for y in outputs)
    source = parse(
        f"({name}[40] x) => ({', '.join(outputs)}) {{ {nodes} }}",
        **{f"c{y}": factor for y, factor in zip(outputs, factors, strict=True)},
    )
    x = small_integers(40, dtype)
    for target in ("cpu", "opencl"):
        np.testing.assert_array_equal(compiled(source, target)(x), factors[:, None] * x)
    assert plan_of(source, "--disable-pass", "widen-half-floats").count("kernel 0:") == len(factors)


def chain_of_ifs(count):
    ifs = " ".join(
        f"""x{i + 1} = If(c) <
            then_branch = a{i} () => (float[8] t{i}) {{ t{i} = Add(x{i}, k{i}) }},
            else_branch = b{i} () => (float[8] e{i}) {{ e{i} = MatMul(x{i}, w) }}>"""
        for i in range(count)
    )
    steps = {f"k{i}": np.float32(i + 1) for i in range(count)}
    turn = np.roll(np.eye(8, dtype="f4"), 1, 1)
    return parse(f"(float[8] x0, bool c) => (x{count}) {{ {ifs} }}", w=turn, **steps)


def held():
    """Count this process's descriptors, and its libraries of kernels."""
    gc.collect()
    libraries = {
        line.split()[4]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if "graft-kernels" in line
    }
    return np.array([len(list(Path("/proc/self/fd").iterdir())), len(libraries)])


def test_a_model_s_partitions_are_one_library():
    x = np.arange(8, dtype="f4")

    def check(model, count):
        np.testing.assert_array_equal(model(x, np.array(True)), x + count * (count + 1) / 2)
        np.testing.assert_array_equal(model(x, np.array(False)), np.roll(x, count))
        return model

    check(compiled(chain_of_ifs(1)), 1)
    before = held()
    many = check(compiled(chain_of_ifs(300)), 300)
    assert list(held() - before) == [0, 1]
    many.save("many.graft")
    loaded = check(graft.load("many.graft"), 300)
    assert list(held() - before) == [0, 2], loaded
