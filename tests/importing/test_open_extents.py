"""One compile serves every size."""

import numpy as np
import pytest
from onnx_text import assert_follows_standard, assert_same, normal, parse

import graft


def test_an_open_extent_of_one_broadcasts():
    model = parse("(float[a, b] x, float[c, d] y) => (z) { s = Relu(x)  z = Sub(s, y) }")
    shapes = [((3, 40), (3, 40)), ((1, 40), (3, 1)), ((3, 1), (1, 1)), ((1, 1), (0, 5))]
    assert_follows_standard(model, *([normal(*x), normal(*y)] for x, y in shapes))
    with pytest.raises(graft.Error, match="broadcast"):
        graft.compile(model).run({"x": normal(2, 3), "y": normal(3, 3)})


@pytest.mark.parametrize("name", ["None", "?", "unk"])
def test_axes_with_a_placeholder_name_are_unrelated(name):
    model = parse("(float[a, b] x) => (y) { y = Transpose(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = name
    assert_follows_standard(model, [normal(2, 5)], [normal(4, 1)])


def test_an_input_that_sets_a_size_stays_open_beside_fixed_shapes():
    model = parse("(float[40] x, int64[1] k) => (y, i) { y, i = TopK(x, k) }")
    assert_follows_standard(model, *([normal(40), np.array([k])] for k in (3, 1, 40)))


@pytest.mark.parametrize(
    "node",
    [
        "y, i = MaxPool<kernel_shape=[2, 3], strides=[2, 2]>(x)",
        'y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER">(x)',
        'y = Conv<strides=[2, 3], auto_pad="SAME_LOWER">(x, w)',
        "y = ConvTranspose<strides=[2, 2], pads=[1, 0, 0, 1], output_padding=[1, 0]>(x, w, b)",
        "y = ConvTranspose<strides=[4, 1]>(x, w)",
        'y = Resize<mode="linear", antialias=1>(x, , , size)',
        'y = Resize<mode="cubic", exclude_outside=1>(x, , , size)',
        "y = CenterCropPad(x, size)",
        "y = CumSum(x, axis)",
        "y = ArgMax<axis=1, select_last_index=1>(x)",
    ],
)
def test_spatial_axes_stay_open(node):
    weights = {
        "w": normal(2, 2, 4, 2),
        "b": normal(2),
        "size": np.array([1, 2, 5, 9]),
        "axis": np.array(2),
    }
    model = parse(f"(float[1, 2, h, w] x) => ({node.split(' = ')[0]}) {{ {node} }}", **weights)
    assert_follows_standard(model, [normal(1, 2, 8, 11)], [normal(1, 2, 5, 38)])


@pytest.mark.parametrize("length", [1, 2, 97, 360, 1031, 4096])
def test_a_fourier_transform_is_accurate_at_any_length(length):
    x = normal(2, length, 2)
    spectrum = np.fft.fft(x.astype(float).view(complex)[..., 0])
    for extent in length, "n":
        (y,) = graft.compile(parse(f"(float[2, {extent}, 2] x) => (y) {{ y = DFT(x) }}")).run(
            {"x": x}
        )
        assert_same(y, np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32))


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_take_any_length(kind, gates):
    def layer(sides, direction):
        node = f'y, h = {kind}<hidden_size=5, direction="{direction}">(x, w, r)'
        weights = {"w": normal(2, gates * 5, 3)[sides], "r": normal(2, gates * 5, 5)[sides] / 3}
        return parse(f"(float[t, n, 3] x) => (y, h) {{ {node} }}", **weights)

    inputs = [normal(steps, 2, 3) for steps in (1, 8, 43)]
    assert_follows_standard(layer([0], "forward"), *([x] for x in inputs))
    both = graft.compile(layer([0, 1], "bidirectional"))
    first, second = (graft.compile(layer([side], "forward")) for side in (0, 1))
    for x in inputs:
        backwards = second.run({"x": x[::-1]})[0][::-1]
        assert_same(both.run({"x": x})[0], np.concatenate([first.run({"x": x})[0], backwards], 1))


def test_a_loop_collects_rows_until_its_condition_fails():
    model = parse("""(int64 n, float[2] x, float end) => (last, rows) {
      go = Constant<value = bool {1}>()
      last, rows = Loop(n, go, x) <body = step(int64 i, bool c, float[2] s) => (more, t, row) {
        t = Add(s, x)  top = ReduceMax<keepdims=0>(t)  more = Less(top, end)  row = Neg(t) }> }""")
    compiled = graft.compile(model)
    x = np.float32([1, 0.5])
    for count, end, steps in (3000, 1e9, 3000), (50, 7, 6), (0, 7, 0):
        sums = np.arange(1, steps + 2, dtype=np.float32)[:, None] * x
        assert_same(
            list(compiled.run({"n": np.array(count), "x": x, "end": np.float32(end)})),
            [sums[-1], -sums[1:]],
        )


def test_a_loop_builds_a_sequence_of_unequal_tensors():
    model = parse(
        """(int64 n, float[m] x) => (parts, joined) {
      none = SequenceEmpty()
      parts = Loop(n, , none) <body = step(int64 i, bool c, seq(float[?]) s) => (more, t) {
        more = Identity(c)  start = Unsqueeze(i, zero)  part = Slice(x, start, end)
        t = SequenceInsert(s, part) }>
      joined = ConcatFromSequence<axis=0>(parts) }""",
        zero=np.array([0]),
        end=np.array([99]),
    )
    session = graft.InferenceSession(model)
    for count, x in (3, normal(5)), (40, normal(41)):
        parts = [x[i:] for i in range(count)]
        assert_same(
            session.run(None, {"n": np.array(count), "x": x}), [parts, np.concatenate(parts)]
        )


def test_a_rank_that_depends_on_the_sizes_is_right_in_a_session():
    session = graft.InferenceSession(parse("(float[n, 1, 3] x) => (y) { y = Squeeze(x) }"))
    for x in normal(4, 1, 3), normal(1, 1, 3), normal(2, 1, 3):
        assert_same(session.run(None, {"x": x}), [x.squeeze()])


def test_a_refusal_has_every_cause_and_what_to_do():
    model = parse(
        "(float[2] x) => (y, z) { a = Strange(x)  y = Odd(a)  z = com.microsoft.Unheard(x) }"
    )
    with pytest.raises(graft.Error, match="--outputs") as refusal:
        graft.compile(model)
    assert refusal.value.code == "unsupported"
    assert all(name in str(refusal.value) for name in ("Strange", "Odd", "com.microsoft.Unheard"))


def test_an_input_that_is_no_tensor_is_refused_with_the_other_causes():
    model = parse("(seq(float[2]) s) => (y) { a = ConcatFromSequence<axis=0>(s)  y = Odd(a) }")
    with pytest.raises(graft.UnsupportedError, match="a sequence") as refusal:
        graft.compile(model, inputs={"s": normal(2)})
    assert "Odd" in str(refusal.value)
