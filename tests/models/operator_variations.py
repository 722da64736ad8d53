"""Random single-operator models, for the operators whose attributes interact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")


@dataclass
class Case:
    """The first operand is the graph's input, and the others are initializers."""

    operator: str
    opset: int
    operands: Sequence[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1


class Dice:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def number(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def numbers(self, low: int, high: int, count: int) -> list[int]:
        return [self.number(low, high) for _ in range(count)]

    def pick(self, *choices: T) -> T:
        return choices[self.number(0, len(choices) - 1)]

    def maybe(self, value: T) -> T | None:
        return self.pick(value, None)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        chosen = self.rng.permutation(rank)[: self.number(min(least, rank), rank)]
        return [int(axis) - self.pick(0, rank) for axis in chosen]

    def floats(self, *shape: int) -> Array:
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def bytes(self, dtype: Any, *shape: int) -> Array:
        limits = np.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max + 1, shape), dtype)


def ints(values: Any) -> Array:
    return np.array(values, np.int64)


def window(d: Dice, rank: int, dilates: bool) -> dict[str, Any]:
    size = d.numbers(1, 3, rank)
    attributes: dict[str, Any] = {"kernel_shape": size, "strides": d.numbers(1, 3, rank)}
    if d.pick(True, False, False):
        return attributes | {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    attributes["pads"] = [d.number(0, extent - 1) for extent in size * 2]
    return attributes | {"dilations": d.numbers(1, 2, rank) if dilates else None}


def pool(d: Dice) -> Case:
    operator, rank = d.pick("MaxPool", "AveragePool", "LpPool"), d.number(1, 3)
    opset = d.pick(8, 12, 19, 22)
    attributes = window(d, rank, opset >= 19)
    if opset >= 19 or (opset >= 10 and operator != "LpPool"):
        attributes["ceil_mode"] = 0 if "auto_pad" in attributes else d.number(0, 1)
    extra = {"MaxPool": "storage_order", "AveragePool": "count_include_pad"}.get(operator)
    attributes |= {extra: d.number(0, 1)} if extra else {"p": d.number(1, 3)}
    outputs = d.number(1, 2) if operator == "MaxPool" else 1
    return Case(operator, opset, [d.floats(2, 2, *d.numbers(5, 9, rank))], attributes, outputs)


def convolution(d: Dice) -> Case:
    rank, groups = d.number(1, 3), d.number(1, 2)
    attributes = window(d, rank, True)
    attributes["group"] = groups
    cells = d.numbers(5, 8, rank)
    x, w = d.floats(2, 2 * groups, *cells), d.floats(2 * groups, 2, *attributes["kernel_shape"])
    operator = d.pick("Conv", "ConvTranspose", "ConvTranspose")
    if operator == "ConvTranspose":
        strides = attributes["strides"]
        if "auto_pad" in attributes:
            # With a longer stride, ONNX Runtime falls short of the standard's output shape.
            strides[:] = map(min, strides, attributes["kernel_shape"])
        attributes["output_padding"] = d.maybe([d.number(0, stride - 1) for stride in strides])
        shape = [n * stride + d.number(-3, 0) for n, stride in zip(cells, strides, strict=True)]
        attributes["output_shape"] = d.pick(shape, None, None)
    return Case(operator, d.pick(11, 22), [x, w, d.maybe(d.floats(2 * groups))], attributes)


def resize(d: Dice) -> Case:
    x, opset = d.floats(1, 2, *d.numbers(2, 11, 2)), d.pick(9, 10, 13, 13, 19, 19)
    factors = [d.pick(1, 1.25, 1.5, 1.7, 2, 3, *([0.5, 0.6, 0.7] * (opset > 9))) for _ in "hw"]
    scales = np.array([1, 1, *factors], np.float32)
    if opset < 11:
        mode = {"mode": d.pick("nearest", "linear")}
        return Case("Upsample" if opset == 9 else "Resize", opset, [x, scales], mode)
    coordinates = d.pick(
        "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"
    )
    attributes: dict[str, Any] = {
        "mode": d.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "extrapolation_value": 9.0,
    }
    if attributes["mode"] == "cubic":
        attributes |= {"exclude_outside": d.number(0, 1), "cubic_coeff_a": d.pick(-0.5, -0.75)}
    if attributes["mode"] != "nearest" and opset >= 18:
        attributes["antialias"] = d.number(0, 1)
    roi = np.array([0, 0, 0.125, -0.25, 1, 1, 0.75, 1.125], np.float32)
    if coordinates in ("align_corners", "tf_crop_and_resize") or d.pick(True, False):
        return Case("Resize", opset, [x, roi, None, ints([1, 2, *d.numbers(1, 15, 2)])], attributes)
    return Case("Resize", opset, [x, None, scales], attributes)


def slicing(d: Dice) -> Case:
    x = d.floats(*d.numbers(0, 6, d.number(1, 3)))
    axes = d.axes(x.ndim)
    starts, ends = (
        [d.pick(d.number(-8, 8), d.number(-3, 3), -(2**63), 2**62) for _ in axes] for _ in "se"
    )
    if d.pick(True, False, False):
        return Case("Slice", 9, [x], {"starts": starts, "ends": ends, "axes": axes})
    steps = [d.pick(1, 2, -1, -3, 100) for _ in axes]
    return Case("Slice", 13, [x, ints(starts), ints(ends), ints(axes), d.maybe(ints(steps))])


def padding(d: Dice) -> Case:
    x = d.floats(*d.numbers(5, 7, d.number(1, 3)))
    pads, mode = d.numbers(-1, 2, 2 * x.ndim), d.pick("constant", "reflect", "edge", "wrap")
    if mode != "wrap" and d.pick(True, False):
        return Case("Pad", 7, [x], {"pads": pads, "mode": mode, "value": 1.5})
    return Case("Pad", 19, [x, ints(pads), d.maybe(d.floats())], {"mode": mode})


def reduction(d: Dice) -> Case:
    kind = d.pick("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare")
    x, opset = d.floats(*d.numbers(d.pick(0, 1, 1), 4, d.number(0, 3))), d.pick(11, 13, 18)
    if x.size > 0 and kind != "LogSumExp" and d.pick(True, False, False):
        x = (x * 2).astype(d.pick(np.int32, np.int64))
    axes, attributes = d.axes(x.ndim, 0), {"keepdims": d.number(0, 1)}
    if opset < (13 if kind == "Sum" else 18):
        return Case(f"Reduce{kind}", opset, [x], attributes | {"axes": axes or None})
    attributes["noop_with_empty_axes"] = d.number(0, 1)
    return Case(f"Reduce{kind}", opset, [x, d.maybe(ints(axes))], attributes)


def along_an_axis(d: Dice) -> Case:
    x = np.round(d.floats(*d.numbers(1, 4, d.number(2, 4))) * 2)
    axis, flags = d.axes(x.ndim)[0], d.numbers(0, 1, 2)
    k = ints([d.number(0, x.shape[axis])])
    return d.pick(
        Case(
            d.pick("Softmax", "LogSoftmax", "Hardmax"), d.pick(11, 13), [x], {"axis": d.maybe(axis)}
        ),
        Case(d.pick("ArgMax", "ArgMin"), 13, [x], {"axis": axis, "select_last_index": flags[0]}),
        Case("TopK", 11, [x, k], {"axis": axis, "largest": flags[0]}, 2),
        Case("CumSum", 14, [x, ints(axis)], {"exclusive": flags[0], "reverse": flags[1]}),
        Case("Flatten", 13, [x], {"axis": axis}),
        Case("LpNormalization", 13, [x], {"axis": axis, "p": 1 + flags[0]}),
        Case("LayerNormalization", 17, [x, d.floats(*x.shape[axis:])], {"axis": axis}, 3),
        Case("OneHot", 11, [ints(x), ints(3), d.floats(2)], {"axis": axis}),
    )


def indexing(d: Dice) -> Case:
    x = d.floats(*d.numbers(2, 4, d.number(2, 3)))
    axis, extent = d.axes(x.ndim)[0], min(x.shape)
    anywhere = ints(d.rng.integers(-extent, extent, d.numbers(0, 3, d.number(0, 2))))
    cells = ints(d.rng.integers(-extent, extent, [d.number(1, n) for n in x.shape]))
    rows = ints(d.rng.integers(-extent, extent, (x.shape[0], 2, d.number(1, x.ndim - 1))))
    row_updates = d.floats(*rows.shape[:-1], *x.shape[rows.shape[-1] :])
    combine = {"reduction": d.pick("add", "mul", "min", "max")}
    return d.pick(
        Case("Gather", 13, [x, anywhere], {"axis": axis}),
        Case("GatherElements", 13, [x, cells], {"axis": axis}),
        Case("GatherND", 13, [x, rows], {"batch_dims": d.number(0, 1)}),
        Case("ScatterElements", 18, [x, cells, d.floats(*cells.shape)], {"axis": axis} | combine),
        Case("ScatterND", 18, [x, rows, row_updates], combine),
        Case("ReverseSequence", 10, [x, ints(d.numbers(1, x.shape[0], x.shape[1]))]),
    )


def non_finite(d: Dice) -> Case:
    x = np.array([np.nan, np.inf, -np.inf, 0, -100, 100, 1e-20, -0.5, 2.5], np.float32)
    unary = "Elu Selu Celu Softplus Mish Sign Sigmoid Tanh Erf LeakyRelu Relu Round IsInf IsNaN"
    return d.pick(
        Case(d.pick(*unary.split()), 20, [x]),
        Case(d.pick("Max", "Min", "Pow", "Div", "Less", "GreaterOrEqual"), 20, [x, x[:, None]]),
        Case("Clip", 13, [x, d.floats(), d.floats()]),
    )


def products(d: Dice) -> Case:
    equation = d.pick(
        "ij,jk", "bij,bjk->bki", "iij,k->kj", "...ij,...j", "ij,jk,kb->bi", "ii", "i,i"
    )
    sizes = dict(zip("bijk.", d.numbers(1, 3, 5), strict=True))
    terms = equation.split("->")[0].replace("...", ".").split(",")
    factors = [d.floats(*(sizes[label] for label in term)) for term in terms]
    scaling = {"alpha": d.pick(1.0, 0.5), "beta": d.pick(1.0, 0.0, 2.0), "transA": d.number(0, 1)}
    addend = d.floats(*d.pick((), (4,), (1, 4), (3, 1), (3, 4)))
    left, right = d.pick((3,), (0, 3), (2, 1, 4, 3)), d.pick((3,), (3, 2), (5, 3, 2))
    return d.pick(
        Case("Einsum", 12, factors, {"equation": equation}),
        Case("Gemm", 13, [d.floats(3, 3), d.floats(3, 4), d.maybe(addend)], scaling),
        Case("MatMul", 13, [d.floats(*left), d.floats(*right)]),
        Case("Det", 11, [d.floats(2, sizes["i"] + 2, sizes["i"] + 2)]),
    )


def recurrent(d: Dice) -> Case:
    operator, gates, functions = d.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = d.pick("forward", "reverse", "bidirectional")
    sides = 2 if direction == "bidirectional" else 1
    weights = [d.floats(sides, 3 * gates, 2), d.floats(sides, 3 * gates, 3)]
    lengths = np.array(d.numbers(1, 4, 2), np.int32)
    optional = [d.floats(sides, 6 * gates), lengths, d.floats(sides, 2, 3)]
    attributes: dict[str, Any] = {"hidden_size": 3, "direction": direction, "clip": d.maybe(0.8)}
    names = [d.pick("Sigmoid", "Tanh", "Softsign") for _ in range(functions * sides)]
    attributes["activations"] = d.maybe(names)
    if operator == "LSTM":
        optional += [d.floats(sides, 2, 3), d.floats(sides, 9)]
    if operator != "RNN":
        attributes["input_forget" if operator == "LSTM" else "linear_before_reset"] = d.number(0, 1)
    operands = [d.floats(4, 2, 2), *weights, *map(d.maybe, optional)]
    return Case(operator, d.pick(7, 14), operands, attributes, 3 if operator == "LSTM" else 2)


def sampling(d: Dice) -> Case:
    x = d.floats(2, 4, *d.numbers(3, 6, 2))
    grid = {
        "mode": d.pick("linear", "nearest", "cubic"),
        "padding_mode": d.pick("zeros", "border", "reflection"),
        "align_corners": d.number(0, 1),
    }
    boxes = np.sort(d.floats(3, 2, 2) * 3 + 2, axis=1).reshape(3, 4)
    bins = {"sampling_ratio": 2, "output_height": 2, "mode": d.pick("avg", "max")}
    offsets = d.floats(2, 16, x.shape[2] - 1, x.shape[3] - 1)
    return d.pick(
        Case("GridSample", 20, [x, d.floats(2, 3, 2, 2)], grid),
        Case("RoiAlign", d.pick(10, 16), [x, boxes, ints([1, 0, 1])], bins),
        Case("DeformConv", 19, [x, d.floats(6, 2, 2, 2), offsets], {"group": 2, "offset_group": 2}),
        Case("LRN", 13, [x], {"size": d.pick(1, 3, 5), "alpha": 0.5}),
        Case("InstanceNormalization", 6, [x, d.floats(4), d.floats(4)]),
        Case("GroupNormalization", 21, [x, d.floats(4), d.floats(4)], {"num_groups": 2}),
    )


def quantised(d: Dice) -> Case:
    x, w = d.bytes(np.uint8, 1, 2, 4, 4), d.bytes(np.uint8, 3, 2, 2, 2)
    zero, scale = d.bytes(np.uint8), np.array(0.03, np.float32)
    scales, zeros = np.abs(d.floats(3)) / 50, d.bytes(d.pick(np.int8, np.uint8), 3)
    bias, matrix = d.maybe(d.bytes(np.int8, 3).astype(np.int32)), d.bytes(np.uint8, 4, 3)
    return d.pick(
        Case("QuantizeLinear", 13, [d.floats(3, 3), scales, zeros], {"axis": d.number(-1, 1)}),
        Case("DequantizeLinear", 13, [d.bytes(zeros.dtype, 3, 3), scales, zeros], {"axis": 0}),
        Case("DynamicQuantizeLinear", 11, [d.floats(9) * d.pick(0, 1, 1) + d.pick(0, 3)], {}, 3),
        Case("ConvInteger", 10, [x, w, zero, d.maybe(zero)], {"pads": [1, 0, 0, 1]}),
        Case("MatMulInteger", 10, [x, matrix, d.maybe(zero), d.bytes(np.uint8, 3)]),
        Case("QLinearConv", 10, [x, scale, zero, w, scales, zero, scale * 9, zero, bias]),
        Case("QLinearMatMul", 10, [x, scale, zero, matrix, scale, zero, scale * 9, zero]),
    )


def attention(d: Dice) -> Case:
    past = d.pick([], [d.floats(2, 2, 2, 4), d.floats(2, 2, 2, 4)])
    mask = d.floats(*d.pick((), (2, 1), (1, 4)), 3, 5 if past else 3)
    operands = [d.floats(2, 4, 3, 4), d.floats(2, 2, 3, 4), d.floats(2, 2, 3, 4)]
    attributes = {"is_causal": d.number(0, 1), "softcap": d.maybe(1.5), "scale": d.maybe(0.3)}
    return Case("Attention", 23, [*operands, d.maybe(mask), *past], attributes, 1 + len(past))


def microsoft(d: Dice) -> Case:
    x, row, heads = (
        d.floats(2, 3, 4),
        d.floats(4),
        {"num_heads": 2, "unidirectional": d.number(0, 1)},
    )
    padded = d.maybe(np.array(d.pick([2, 3], [[1, 1, 0], [1, 1, 1]]), np.int32))
    tokens, table = np.array([[0, 2, 1], [3, 1, 1]], np.int32), d.floats(5, 4)
    embedding = [tokens, tokens, table, -table, table * 2, row, row, np.minimum(tokens, 1)]
    q, zero, scale = d.bytes(np.uint8, 4, 4), d.bytes(np.uint8), np.array(0.0313, np.float32)
    real, out = [q, scale, zero], [scale * 3.1, zero]
    clipped = {"activation": "Clip", "activation_params": [0.0, 1.0]}
    case = d.pick(
        Case(d.pick("BiasGelu", "FastGelu"), 17, [x, row]),
        Case(d.pick("Gelu", "QuickGelu"), 17, [x]),
        Case("FusedConv", 17, [x[None], d.floats(2, 2, 2, 2), d.floats(2)], clipped),
        Case("FusedGemm", 17, [x[0], x[1].T], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
        Case("FusedMatMul", 17, [x, x], {d.pick("transA", "transB"): 1, "alpha": 0.5}),
        Case("SkipLayerNormalization", 17, [x, x * x, row, d.maybe(-row), row], {"epsilon": 1e-5}),
        Case("SkipSimplifiedLayerNormalization", 17, [x, x * x, row, -row], {"epsilon": 1e-5}),
        Case("EmbedLayerNormalization", 17, embedding, {"epsilon": 1e-5}, 2),
        Case("Attention", 17, [x, d.floats(4, 12), d.floats(12), padded], heads),
        Case("MultiHeadAttention", 17, [x, x * x, -x, d.maybe(d.floats(12)), padded], heads),
        Case(d.pick("QLinearAdd", "QLinearMul"), 17, [*real, q.T, scale, zero, *out]),
        Case("QLinearSigmoid", 17, [*real, scale / 8, zero]),
        Case("QLinearLeakyRelu", 17, [*real, *out], {"alpha": 0.2}),
        Case("QLinearGlobalAveragePool", 17, [q[None], scale, zero, *out], {"channels_last": 1}),
        Case("QLinearAveragePool", 17, [q[None], scale, zero, *out], {"kernel_shape": [2]}),
        Case("QLinearSoftmax", 17, [*real, np.array(1 / 256, np.float32), zero * 0], {"opset": 13}),
        Case("QLinearConcat", 17, [*out, *real, *real], {"axis": 1}),
        Case("QGemm", 17, [*real, *real, None, *d.pick(out, [])], {"transB": d.number(0, 1)}),
        Case("DynamicQuantizeMatMul", 17, [x, *real, row]),
        Case("MatMulIntegerToFloat", 17, [q, q, scale, row, zero, q[0], row]),
    )
    case.operator = f"com.microsoft.{case.operator}"
    return case


FAMILIES: list[Callable[[Dice], Case]] = [
    pool,
    convolution,
    resize,
    slicing,
    padding,
    reduction,
    along_an_axis,
    indexing,
    non_finite,
    products,
    recurrent,
    sampling,
    quantised,
    attention,
    microsoft,
]
