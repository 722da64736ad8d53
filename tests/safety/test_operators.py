"""Operators at the points where the standard, or ONNX Runtime in its silence, is easily misread."""

import logging

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_text import parse, run_model

import graft


def floats(*numbers):
    return np.array(numbers, np.float32)


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_follows_the_standard(model, **feeds):
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(run_model(model, **feeds), expected, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("attributes", "opset"),
    [
        ("is_causal = 1", 24),
        ("is_causal = 1, softcap = 2.0", 24),
        ("is_causal = 1, left_window_size = 1", 25),
        ("left_window_size = 0, right_window_size = 1", 25),
    ],
)
def test_queries_are_the_last_of_a_padded_cache(attributes, opset):
    model = parse(
        f"""(float[3, 2, S, 4] q, float[3, 1, 6, 4] k, int64[3] n) => (float[] y) {{
              y = Attention <{attributes}> (q, k, k, "", "", "", n) }}""",
        opset,
    )
    assert_follows_the_standard(
        model, q=random(3, 2, 2, 4), k=random(3, 1, 6, 4), n=np.array([5, 1, 6])
    )


@pytest.mark.parametrize("attributes", ["is_causal = 1", "softcap = 2.0", "scale = 0.0"])
def test_a_query_that_sees_no_key_gives_zeros(attributes):
    model = parse(f"""(float[1, 1, 3, 4] q, bool[3, 3] mask) => (float[] y) {{
                        y = Attention <{attributes}> (q, q, q, mask) }}""")
    feeds = {"q": random(1, 1, 3, 4), "mask": np.array([[0, 0, 0], [0, 1, 1], [0, 1, 1]], bool)}
    assert not run_model(model, **feeds)[0, 0, 0].any()
    assert_follows_the_standard(model, **feeds)


@pytest.mark.parametrize("width", [4, "W"])
def test_resize_aligns_the_corners_of_the_rounded_size(width, caplog):
    model = parse(
        f"""(float[{width}] x) => (float[] y) {{
              y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners">
                (x, "", scales) }}""",
        scales=floats(0.6),
    )
    assert run_model(model, x=floats(0, 8, 16, 24)).tolist() == [0, 24]
    assert not caplog.records


def test_max_unpool_counts_its_indices_in_the_output_shape():
    model = parse(
        """(float[1, 1, 1, 2] x, int64[1, 1, 1, 2] at) => (float[] y) {
             y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (x, at, shape) }""",
        shape=np.array([1, 1, 3, 5]),
    )
    y = run_model(model, x=floats([[[7, 9]]])[0:1], at=np.array([[[[6, 8]]]]))
    assert y[0, 0].tolist() == [[0] * 5, [0, 7, 0, 9, 0], [0] * 5]


# Queries of 0 weigh all that they see alike. ONNX Runtime 1.32 gives these means.
@pytest.mark.parametrize(
    ("queries", "means"), [(1, [1.5]), (2, [0, 0.5]), (5, [0, 0.5, 1, 1.5, 1.5])]
)
def test_unidirectional_attention_counts_from_the_first_key(queries, means):
    model = parse("""(float[1, S, 1] q, float[1, 4, 1] k) => (float[] y) {
        y = com.microsoft.MultiHeadAttention <num_heads = 1, unidirectional = 1> (q, k, k) }""")
    y = run_model(model, q=np.zeros((1, queries, 1), "f4"), k=floats(0, 1, 2, 3).reshape(1, 4, 1))
    np.testing.assert_allclose(y.ravel(), means, 1e-6)


@pytest.mark.parametrize(("dtype", "gap"), [("float16", 10), ("float", 20), ("double", 40)])
@pytest.mark.parametrize(
    "body",
    [
        "y = LogSoftmax(x)",
        "m = ReduceMax(x) d = Sub(x, m) e = Exp(d) s = ReduceSum(e) l = Log(s) y = Sub(d, l)",
    ],
)
def test_a_small_log_probability_is_not_lost(dtype, gap, body):
    x = np.array([0, -gap, -gap], {"float": "f4"}.get(dtype, dtype))
    y = run_model(parse(f"({dtype}[3] x) => ({dtype}[] y) {{ {body} }}"), x=x)
    np.testing.assert_allclose(y[0], -2 * np.exp(-gap), 1e-3)


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ("uint8", [255, 255, 44]),
        ("int8", [-1, -1, 44]),
        ("uint16", [2**16 - 1, 2**16 - 1, 300]),
        ("uint32", [2**32 - 1, 2**32 - 1, 300]),
        ("uint64", [2**64 - 1, 2**64 - 1, 300]),
    ],
)
def test_a_float_that_does_not_fit_wraps(to, expected):
    number = getattr(onnx.TensorProto, to.upper())
    model = parse(f"(float[3] x) => ({to}[] y) {{ y = Cast <to = {number}> (x) }}")
    assert run_model(model, x=floats(-1, -1.7, 300)).tolist() == expected


@pytest.mark.parametrize(
    ("x", "scale", "expected"),
    [([0, 3, 10], 2, [0, 0, 2, 4, 8, 10]), ([255, 255, 255], 7, [255] * 21)],
)
def test_linear_resize_truncates_integers(x, scale, expected):
    model = parse(
        '(uint8[3] x) => (uint8[] y) { y = Resize <mode = "linear"> (x, "", s) }', s=floats(scale)
    )
    assert run_model(model, x=np.array(x, "u1")).tolist() == expected


LOOP = """n = Constant <value_int = 3> ()
          y = Loop <body = g (int64 i, bool go, float[5] s) => (bool stop, float[5] t) {
                stop = Not(go) t = Add(s, s) }> (n, "", x)"""
BACKWARDS = """a = Constant <value_ints = [-1]> ()
    z = Constant <value_ints = [9223372036854775807]> ()
               y = Slice(x, a, z, a, a)"""


# The rows of the manual's table in which ONNX Runtime leaves the standard.
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (LOOP.replace("[5]", "[1, 1, 5]"), [0, 8, 16, 24, 32]),
        (BACKWARDS, []),
        (
            "y = MaxPool <kernel_shape = [2], strides = [2], "
            'auto_pad = "VALID", ceil_mode = 1> (x)',
            [1, 3],
        ),
        (
            'y = MaxPool <kernel_shape = [3], dilations = [2], auto_pad = "SAME_UPPER"> (x)',
            [2, 3, 4, 3, 4],
        ),
        (
            "s = Constant <value_floats = [1.0, 1.0, 1.125]> () "
            'y = Resize <mode = "linear"> (x, "", s)',
            np.maximum((np.arange(5) + 0.5) / 1.125 - 0.5, 0),
        ),
    ],
)
def test_the_standard_holds_where_onnx_runtime_leaves_it(body, expected):
    model = parse(f"(float[1, 1, 5] x) => (float[] y) {{ {body} }}")
    np.testing.assert_allclose(
        run_model(model, x=floats([[0, 1, 2, 3, 4]])).ravel(), expected, 1e-6
    )


def test_what_onnx_writes_by_default_loads_without_a_notice(caplog):
    caplog.set_level(logging.INFO)
    model = onnx.helper.make_model(parse("(float[1] x) => (float[] y) { y = Neg(x) }").graph)
    assert run_model(model, x=floats(2)) == -2
    assert not caplog.records


def test_a_newer_opset_loads_with_a_notice(caplog):
    caplog.set_level(logging.INFO)
    assert run_model(parse("(float[1] x) => (float[] y) { y = Neg(x) }", 99), x=floats(2)) == -2
    assert caplog.text.count("opset 99") == 1


@pytest.mark.parametrize("node", ["y = Neg <twice = 1> (x)", "y = Neg(x, x)", "z, y = Neg(x)"])
def test_a_newer_opset_is_refused_for_what_it_adds(node):
    with pytest.raises(graft.UnsupportedError, match=r"\(Neg\)"):
        graft.compile(parse(f"(float[1] x) => (float[] y) {{ {node} }}", 99))


GGUF_BLOCKS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292)},
    **{"iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36)},
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Random bytes hold infinities too.
@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_packed_formats_decode(name):
    elements, size = GGUF_BLOCKS[name]
    model = parse(
        f"""(uint8[{6 * size}] x) => (float[] y) {{
              y = DequantizePacked <format = "gguf:{name}", shape = [3, {2 * elements}]> (x) }}""",
        29,
    )
    assert_follows_the_standard(model, x=np.random.default_rng(0).integers(0, 256, 6 * size, "u1"))


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize("form", ["bits = 3", "bits = 4", "radix = 3, group_size = 39"])
def test_codes_of_any_length_pack_and_unpack(form, word):
    pack = f"Pack <{form}, output_type = {word}, axis = 0> (x)"
    x = np.random.default_rng(0).integers(0, 3, (45, 2), "u1")
    assert_follows_the_standard(parse(f"(uint8[N, 2] x) => (y) {{ y = {pack} }}", 29), x=x)
    both = f"p = {pack} y = Unpack <{form}, axis = 0> (p, n)"
    model = parse(f"(uint8[45, 2] x) => (uint8[] y) {{ {both} }}", 29, n=np.array(45))
    np.testing.assert_array_equal(run_model(model, x=x), x)


@pytest.mark.parametrize("rows", [1, "M"])
def test_grouped_products_pick_their_weights(rows):
    model = parse(
        f"""(float[{rows}, 3] x, int64[{rows}, 2] g) => (float[] y) {{
              y = GroupedMatMul(x, w, g, b) }}""",
        29,
        w=random(5, 3, 4),
        b=random(5, 4),
    )
    assert_follows_the_standard(model, x=random(1, 3), g=np.array([[4, 1]]))
    with pytest.raises(graft.InvalidInputError):
        run_model(model, x=random(1, 3), g=np.array([[5, 1]]))


def test_running_log_sums_hold_far_apart_numbers_at_any_length():
    model = parse("(float[N] x) => (float[] y) { y = LogCumSumExp(x) }", 29)
    x = floats(-np.inf, -1000, -1000, 0, 1000, 3, np.inf, 1)
    np.testing.assert_allclose(run_model(model, x=x), np.logaddexp.accumulate(x), 1e-6)


def test_a_mean_of_integers_neither_overflows_nor_truncates():
    model = parse(
        """(int64[2] x, int64[3] u) => (int64[] y) {
             y = ScatterElements <reduction = "mean"> (x, at, u) }""",
        29,
        at=np.array([0, 0, 1]),
    )
    top = 2**63 - 1
    y = run_model(model, x=np.array([top, -4]), u=np.array([top, top - 1, 1]))
    assert y.tolist() == [top - 1, -2]
