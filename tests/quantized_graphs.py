"""Random quantised models in all three forms, with the extreme bytes among their weights."""

from dataclasses import dataclass, replace

import numpy as np
from onnx_text import parse

FORMS = ("qdq", "operators", "dynamic")


@dataclass(frozen=True)
class Bytes:
    """A quantised tensor of the model."""

    name: str
    shape: tuple
    scale: float
    zero: np.generic


def random_bytes(random, shape, dtype):
    """A third are the extremes, in runs, whose pairs would saturate 16 bits."""
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, shape, endpoint=True)
    draw = random.random(shape)
    values[draw < 0.2] = limits.max if dtype == np.uint8 else limits.min
    values[draw > 0.87] = limits.min if dtype == np.uint8 else limits.max
    return values.astype(dtype)


class Generator:
    def __init__(self, seed, form):
        self.random = np.random.default_rng(seed)
        self.form = form
        self.dtype = np.dtype(self.pick(np.uint8, np.int8))
        self.nodes = []
        self.weights = {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, value):
        name = f"c{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.nodes.append(
            f"{', '.join(names)} = {op} {f'<{listed}>' if listed else ''} ({', '.join(inputs)})"
        )
        return names[0] if outputs == 1 else names

    def zero_point(self, dtype):
        limits = np.iinfo(dtype)
        middle = (limits.min + limits.max + 1) // 2
        return np.dtype(dtype).type(self.pick(limits.min, middle, middle - 37, middle + 9))

    def result(self, shape, scale):
        return Bytes(
            "", tuple(shape), scale * self.random.uniform(0.7, 1.3), self.zero_point(self.dtype)
        )

    def parameters(self, x):
        return self.constant(np.float32(x.scale)), self.constant(x.zero)

    def operand(self, x):
        return (x.name, *self.parameters(x))

    def real(self, x):
        return self.node("DequantizeLinear", *self.operand(x))

    def quantized(self, name, y):
        return replace(y, name=self.node("QuantizeLinear", name, *self.parameters(y)))

    def filters(self, shape, axis):
        """Return the names of weights, scales and zero points, and the scales."""
        dtype = self.pick(np.int8, np.int8, np.uint8)
        count = (shape[axis],) if self.pick(True, False) and self.form != "dynamic" else ()
        scales = self.random.uniform(0.005, 0.01, count).astype(np.float32)
        spread = self.pick(0, 0, 20)
        zeros = self.random.integers(-spread, spread + 1, count) + (128 if dtype == np.uint8 else 0)
        arrays = random_bytes(self.random, shape, dtype), scales, zeros.astype(dtype)
        return [self.constant(array) for array in arrays], scales

    def layer(self, x, op, weight_shape, shape, **attributes):
        """A Conv or a MatMul."""
        axis = 0 if op == "Conv" else 1
        count = weight_shape[axis]
        depth = np.prod(weight_shape) // count
        w, scales = self.filters(weight_shape, axis)
        y = self.result(shape, x.scale * (1.5 * depth**0.5 + 0.06 * depth))
        bias = self.random.integers(-9000, 9000, count).astype(np.int32)
        if self.form == "operators":
            inputs = [*self.operand(x), *w, *self.parameters(y)]
            inputs += [self.constant(bias)] if op == "Conv" else []
            return replace(y, name=self.node(f"QLinear{op}", *inputs, **attributes))
        if self.form == "dynamic":
            own, scale, zero = self.node("DynamicQuantizeLinear", self.real(x), outputs=3)
            sums = self.node(f"{op}Integer", own, w[0], zero, w[2], **attributes)
            unit = self.node("Mul", scale, w[1])
            return self.quantized(self.node("Mul", self.node("Cast", sums, to=1), unit), y)
        factors = self.real(x), self.node("DequantizeLinear", *w, axis=axis)
        unit = self.constant(np.broadcast_to(np.float32(x.scale) * scales, count))
        real_bias = self.pick(
            self.node("DequantizeLinear", self.constant(bias), unit, axis=0),
            self.constant(self.random.standard_normal(count, np.float32)),
        )
        if op == "Conv":
            real = self.node(op, *factors, real_bias, **attributes)
        else:
            real = self.node("Add", self.node(op, *factors), real_bias)
        bounds = [self.constant(np.float32(steps * y.scale)) for steps in (-20.3, 90.5)]
        return self.quantized(
            self.pick(real, self.node("Relu", real), self.node("Clip", real, *bounds)), y
        )

    def window(self, x, sizes, *, may_dilate):
        taps = [min(self.pick(*sizes), extent) for extent in x.shape[2:]]
        stride = self.pick(1, 1, 2)
        pads = [self.pick(0, size // 2, size // 2) for size in taps * 2]
        fits = all(2 * size - 1 <= n for size, n in zip(taps, x.shape[2:], strict=True))
        dilation = self.pick(1, 1, 2) if may_dilate and fits else 1
        cells = [
            (n + pads[i] + pads[i + 2] - (taps[i] - 1) * dilation - 1) // stride + 1
            for i, n in enumerate(x.shape[2:])
        ]
        attributes = {"kernel_shape": taps, "strides": [stride] * 2, "pads": pads}
        return cells, attributes | ({"dilations": [dilation] * 2} if may_dilate else {})

    def conv(self, x, groups=1, filters=None):
        filters = filters or groups * self.pick(1, 3, 8, 12, 24, 37, 64)
        cells, window = self.window(x, (1, 3, 3, 5), may_dilate=True)
        weights = (filters, x.shape[1] // groups, *window["kernel_shape"])
        return self.layer(x, "Conv", weights, (x.shape[0], filters, *cells), group=groups, **window)

    def depthwise(self, x):
        return self.conv(x, x.shape[1], x.shape[1])

    def grouped(self, x):
        return self.conv(x, self.pick(*(g for g in (1, 2, 3, 4) if x.shape[1] % g == 0)))

    def pointwise(self, x, filters=None):
        shape = (x.shape[0], filters or x.shape[1], *x.shape[2:])
        return self.layer(x, "Conv", (shape[1], x.shape[1], 1, 1), shape)

    def elementwise(self, op, y, *inputs, **attributes):
        if self.form != "operators":
            return self.quantized(self.node(op, *map(self.real, inputs), **attributes), y)
        operands = [name for x in inputs for name in self.operand(x)] + [*self.parameters(y)]
        return replace(y, name=self.node(f"com.microsoft.QLinear{op}", *operands, **attributes))

    def residual(self, x):
        a, b = self.pointwise(x), self.pick(x, self.pointwise(x))
        return self.elementwise("Add", self.result(x.shape, a.scale + b.scale), a, b)

    def gated(self, x):
        x = replace(x, scale=0.04)
        gate = self.elementwise("Sigmoid", self.result(x.shape, 1 / 150), x)
        return self.elementwise("Mul", self.result(x.shape, 0.03), x, gate)

    def activation(self, x):
        op = self.pick("LeakyRelu", "HardSwish", "Tanh", "Gelu")
        real = self.node(op, self.real(replace(x, scale=0.03)))
        return self.quantized(real, self.result(x.shape, 0.015))

    def concat(self, x):
        other = self.pointwise(x, self.pick(4, 9))
        shape = (x.shape[0], x.shape[1] + other.shape[1], *x.shape[2:])
        y = self.pick(replace(x, shape=shape), self.result(shape, other.scale))
        if self.form != "operators":
            return self.quantized(self.node("Concat", self.real(x), self.real(other), axis=1), y)
        inputs = [*self.parameters(y), *self.operand(x), *self.operand(other)]
        return replace(y, name=self.node("com.microsoft.QLinearConcat", *inputs, axis=1))

    def max_pool(self, x):
        cells, window = self.window(x, (2, 3), may_dilate=False)
        y = replace(x, shape=(*x.shape[:2], *cells))
        if self.form == "operators":
            return replace(y, name=self.node("MaxPool", x.name, **window))
        return self.quantized(self.node("MaxPool", self.real(x), **window), y)

    def average_pool(self, x):
        cells, window = self.window(x, (2, 3), may_dilate=False)
        y = self.result((*x.shape[:2], *cells), x.scale)
        return self.elementwise("AveragePool", y, x, count_include_pad=self.pick(0, 1), **window)

    def upsample(self, x):
        names, _ = self.filters((x.shape[1], 5, 3, 3), 1)
        w = self.node("DequantizeLinear", *names, axis=1)
        shape = (x.shape[0], 5, *(2 * n + 1 for n in x.shape[2:]))
        real = self.node("ConvTranspose", self.real(x), w, strides=[2, 2])
        return self.quantized(real, self.result(shape, 3 * x.scale * x.shape[1] ** 0.5))

    def rows_product(self, x):
        """Along the channels, as a transformer's layers are."""
        n, channels, height, width = x.shape
        turned = self.node("Transpose", x.name, perm=[0, 2, 3, 1])
        columns = self.pick(1, 3, 16, 50)
        rows = replace(x, name=turned, shape=(n, height, width, channels))
        y = self.layer(rows, "MatMul", (channels, columns), (n, height, width, columns))
        back = self.node("Transpose", y.name, perm=[0, 3, 1, 2])
        return replace(y, name=back, shape=(n, columns, height, width))

    def self_product(self, x):
        other = replace(x, name=self.node("Transpose", x.name, perm=[0, 1, 3, 2]))
        y = self.result((*x.shape[:3], x.shape[2]), x.scale**2 * 70 * x.shape[3])
        if self.form == "qdq":
            return self.quantized(self.node("MatMul", self.real(x), self.real(other)), y)
        inputs = [*self.operand(x), *self.operand(other), *self.parameters(y)]
        return replace(y, name=self.node("QLinearMatMul", *inputs))

    def global_pool(self, x):
        return self.elementwise("GlobalAveragePool", self.result((*x.shape[:2], 1, 1), x.scale), x)


LAYERS = (
    *("conv", "depthwise", "grouped", "residual", "gated", "activation", "concat", "max_pool"),
    *("average_pool", "upsample", "rows_product", "self_product", "global_pool"),
)


def quantized_model(seed, form, layers, *, is_open=False):
    """Return a model of those layers or of that many random ones, and an input."""
    generator = Generator(seed, form)
    pick, random = generator.pick, generator.random
    shape = (pick(1, 2), pick(1, 3, 8, 16, 20, 64), pick(1, 5, 9, 14), pick(2, 7, 17))
    x = Bytes("x", shape, 0.02, generator.zero_point(generator.dtype))
    if isinstance(layers, int):
        layers = [pick("conv", "depthwise", pick(*LAYERS), pick(*LAYERS)) for _ in range(layers)]
    outputs = []
    for layer in layers:
        # Otherwise scales would grow from layer to layer without end.
        x = replace(getattr(generator, layer)(x), scale=random.uniform(0.01, 0.03))
        if random.random() < 0.3:
            outputs.append(x.name)
    dims = ["n", shape[1], "h", "w"] if is_open else shape
    header = f"({generator.dtype.name}[{', '.join(map(str, dims))}] x)"
    names = ", ".join(dict.fromkeys([*outputs, x.name]))
    text = f"{header} => ({names}) {{ {' '.join(generator.nodes)} }}"
    return parse(text, 21, **generator.weights), random_bytes(random, shape, generator.dtype)
