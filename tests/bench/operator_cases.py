"""The cases of race_operators.py."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx.parser

random = np.random.default_rng(0)


@dataclass
class Case:
    node: str  # In ONNX's text syntax.
    inputs: dict
    constants: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)  # Those too long to spell out.
    is_open: bool = False  # Whether the inputs' first axes are.
    is_random: bool = False

    def model(self):
        header = '<ir_version: 9, opset_import: ["": 20, "ai.onnx.ml": 3]>'
        model = onnx.parser.parse_model(
            f"{header} g() => ({self.node.split(' = ')[0]}) {{ {self.node} }}"
        )
        graph, helper = model.graph, onnx.helper
        graph.node[0].attribute.extend(
            helper.make_attribute(*pair) for pair in self.attributes.items()
        )
        for name, array in self.inputs.items():
            shape = [name, *array.shape[1:]] if self.is_open else array.shape
            graph.input.append(
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), shape
                )
            )
        graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(array), name)
            for name, array in self.constants.items()
        )
        return model


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def distinct(*shape):
    """Between 0 and 1 without ties, so that one order is right."""
    return (random.permutation(np.prod(shape)) / np.prod(shape)).astype(np.float32).reshape(shape)


def below(end, *shape, dtype=np.int64):
    return random.integers(0, end, shape).astype(dtype)


def floats(*values):
    return np.array(values, np.float32)


def boxes(count, side=600):
    corner = random.uniform(0, side, (count, 2))
    return np.hstack([corner, corner + random.uniform(side / 30, side / 3, (count, 2))]).astype(
        np.float32
    )


def on(node, *shape, **constants):
    """One normal input `x` of that shape."""
    return lambda: Case(node, {"x": normal(*shape)}, constants)


def of(node, x, **constants):
    return lambda: Case(node, {"x": x()}, constants)


def suppression(count, classes, most, least):
    return lambda: Case(
        "y = NonMaxSuppression(b, s, most, overlap, least)",
        {"b": boxes(count)[None], "s": distinct(1, classes, count)},
        {"most": [most], "overlap": floats(0.5), "least": floats(least)},
    )


def recurrent(kind, steps, batch, hidden, direction="forward"):
    rows = (1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind])
    return lambda: Case(
        f'y = {kind}<hidden_size={hidden}, direction="{direction}">(x, w, r)',
        {"x": normal(steps, batch, 64)},
        {"w": normal(*rows, 64) / 9, "r": normal(*rows, hidden) / hidden**0.5 / 2},
        is_open=True,
    )


def collecting_loop(steps):
    node = """y = Loop(n, "", h) <body = step(int64 i, bool c, float[64] s)
        => (bool go, float[64] t, float[64] row) {
        go = Identity(c)  v = Gather(x, i)  u = Add(s, v)  t = Tanh(u)  row = Neg(t) }>"""
    return lambda: Case("z, " + node, {"x": normal(steps, 64)}, {"n": steps, "h": normal(64)})


def boosted_trees(rows, trees=300, depth=8, features=50):
    def case():
        size = 2 ** (depth + 1) - 1
        numbers, owners = np.tile(np.arange(size), trees), np.repeat(np.arange(trees), size)
        is_leaf = numbers >= size // 2
        attributes = {
            "nodes_treeids": owners,
            "nodes_nodeids": numbers,
            "nodes_featureids": below(features, numbers.size),
            "nodes_values": normal(numbers.size),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LT"),
            "nodes_missing_value_tracks_true": below(2, numbers.size),
            "nodes_truenodeids": (2 * numbers + 1) * ~is_leaf,
            "nodes_falsenodeids": (2 * numbers + 2) * ~is_leaf,
            "target_treeids": owners[is_leaf],
            "target_nodeids": numbers[is_leaf],
            "target_ids": 0 * numbers[is_leaf],
            "target_weights": normal(is_leaf.sum()),
        }
        return Case(
            "y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1>(x)",
            {"x": normal(rows, features)},
            attributes={name: array.tolist() for name, array in attributes.items()},
            is_open=True,
        )

    return case


def regions(node):
    return lambda: Case(
        node, {"x": normal(1, 256, 50, 68), "r": boxes(100, 45), "i": below(1, 100)}
    )


PICTURE = (1, 3, 720, 1280)
MAP = (1, 64, 128, 128)
CASES = {
    "top_k": of("y, i = TopK(x, k)", lambda: distinct(1, 672_000), k=[300]),
    "top_k_rows": of("y, i = TopK(x, k)", lambda: distinct(64, 1000), k=[5]),
    "top_k_channels": of("y, i = TopK<axis=1>(x, k)", lambda: distinct(1, 80, 8400), k=[3]),
    "top_k_many": of("y, i = TopK(x, k)", lambda: distinct(1, 120_000), k=[6000]),
    "top_k_all": of("y, i = TopK(x, k)", lambda: distinct(4, 32_000), k=[32_000]),
    "non_max_suppression": suppression(8400, 80, 100, 0.996),
    "non_max_suppression_dense": suppression(6000, 1, 1000, 0),
    "non_max_suppression_few": suppression(8400, 80, 10, 0),
    "unique": of("y, i, j, n = Unique(x)", lambda: below(5000, 100_000)),
    "unique_few": of("y = Unique<sorted=0>(x)", lambda: below(21, 262_144)),
    "non_zero": of("y = NonZero(x)", lambda: normal(640, 640) > 2),
    "compress": lambda: Case(
        "y = Compress<axis=0>(x, c)", {"x": normal(8400, 84), "c": normal(8400) > 1}
    ),
    "cum_sum": on("y = CumSum(x, axis)", 1024, 1024, axis=0),
    "cum_sum_rows": on("y = CumSum(x, axis)", 1024, 1024, axis=1),
    "cum_sum_long": on("y = CumSum(x, axis)", 480_000, axis=0),
    "arg_max_channels": on("y = ArgMax<axis=1>(x)", 1, 21, 512, 512),
    "arg_max_vocabulary": on("y = ArgMax<axis=-1>(x)", 16, 50_257),
    "arg_max_classes": on("y = ArgMax<axis=-1>(x)", 8400, 80),
    "reduce_max_classes": on("y = ReduceMax(x, a)", 8400, 80, a=[1]),
    "reduce_mean_channels": on("y = ReduceMean(x, a)", *MAP, a=[1]),
    "reduce_sum_all": on("y = ReduceSum(x)", *PICTURE),
    "reduce_sum_pairs": on("y = ReduceSum(x, a)", 400, 1025, 2, a=[2]),
    "reduce_l2": on("y = ReduceL2(x, a)", 1024, 768, a=[1]),
    "log_sum_exp": on("y = ReduceLogSumExp(x, a)", 64, 32_000, a=[1]),
    "softmax_channels": on("y = Softmax<axis=1>(x)", 1, 21, 256, 256),
    "softmax_short": on("y = Softmax(x)", 100_000, 2),
    "log_softmax": on("y = LogSoftmax(x)", 64, 32_000),
    "instance_norm": on("y = InstanceNormalization(x, s, b)", *MAP, s=normal(64), b=normal(64)),
    "lrn": on("y = LRN<size=5>(x)", 1, 96, 55, 55),
    "resize_linear": on('y = Resize<mode="linear">(x, , s)', 1, 21, 32, 32, s=floats(1, 1, 16, 16)),
    "resize_shrink": on('y = Resize<mode="linear">(x, , , s)', *PICTURE, s=[1, 3, 224, 224]),
    "resize_antialias": on(
        'y = Resize<mode="linear", antialias=1>(x, , , s)', *PICTURE, s=[1, 3, 224, 224]
    ),
    "resize_cubic": on('y = Resize<mode="cubic">(x, , s)', 1, 3, 256, 256, s=floats(1, 1, 2, 2)),
    "resize_nearest": on("y = Resize(x, , s)", *MAP, s=floats(1, 1, 2, 2)),
    "resize_nearest_odd": on("y = Resize(x, , , s)", 1, 3, 300, 400, s=[1, 3, 720, 1280]),
    "resize_bytes": of(
        'y = Resize<mode="linear">(x, , , s)',
        lambda: below(256, 1, 720, 1280, 3, dtype=np.uint8),
        s=[1, 360, 640, 3],
    ),
    "grid_sample": lambda: Case(
        "y = GridSample(x, g)", {"x": normal(1, 32, 128, 128), "g": normal(1, 128, 128, 2) / 2}
    ),
    "grid_sample_picture": lambda: Case(
        "y = GridSample(x, g)", {"x": normal(1, 3, 512, 512), "g": normal(1, 512, 512, 2) / 2}
    ),
    "roi_align": regions(
        "y = RoiAlign<output_height=7, output_width=7, sampling_ratio=2>(x, r, i)"
    ),
    "roi_align_adaptive": regions("y = RoiAlign<output_height=7, output_width=7>(x, r, i)"),
    "max_roi_pool": lambda: Case(
        "y = MaxRoiPool<pooled_shape=[7, 7]>(x, r)",
        {"x": normal(1, 256, 50, 68), "r": np.pad(boxes(100, 45), ((0, 0), (1, 0)))},
    ),
    "max_pool": on("y = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)", 1, 80, 128, 128),
    "max_pool_one_channel": on(
        "y = MaxPool<kernel_shape=[9, 9], pads=[4, 4, 4, 4]>(x)", 1, 1, 480, 640
    ),
    "max_pool_indices": on("y, i = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)", *MAP),
    "average_pool": on("y = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(x)", *PICTURE),
    "blur": on("y = Conv<group=3, pads=[2, 2, 2, 2]>(x, w)", *PICTURE, w=normal(3, 1, 5, 5)),
    "stft": on(
        "y = STFT<onesided=1>(x, hop, w)",
        1,
        441_000,
        1,
        hop=1024,
        w=np.hanning(4096).astype(np.float32),
    ),
    "stft_speech": on(
        "y = STFT<onesided=1>(x, hop, w)",
        1,
        160_000,
        1,
        hop=160,
        w=np.hanning(400).astype(np.float32),
    ),
    "real_fft": on("y = DFT<onesided=1>(x)", 1, 16_384, 1),
    "fft_prime": on("y = DFT(x)", 8, 4099, 2),
    "fft_rows": on("y = DFT<inverse=1>(x)", 512, 512, 2),
    "overlap_add": on(
        "y = ConvTranspose<strides=[256]>(x, w)", 1, 1026, 200, w=normal(1026, 1, 1024)
    ),
    "col2im": on("y = Col2Im<strides=[1, 256]>(x, i, b)", 1, 1024, 200, i=[1, 51_968], b=[1, 1024]),
    "lstm": recurrent("LSTM", 500, 1, 128, "bidirectional"),
    "lstm_1000": recurrent("LSTM", 1000, 1, 64),
    "lstm_10000": recurrent("LSTM", 10_000, 1, 64),
    "lstm_batch": recurrent("LSTM", 100, 32, 256),
    "gru": recurrent("GRU", 500, 1, 256),
    "gru_small": recurrent("GRU", 500, 1, 16),
    "loop_1000": collecting_loop(1000),
    "loop_10000": collecting_loop(10_000),
    "trees_1": boosted_trees(1),
    "trees_10000": boosted_trees(10_000),
    "to_planes": of("y = Transpose<perm=[0, 3, 1, 2]>(x)", lambda: normal(1, 720, 1280, 3)),
    "to_pixels": on("y = Transpose<perm=[0, 2, 3, 1]>(x)", *PICTURE),
    "transpose": on("y = Transpose<perm=[0, 2, 1]>(x)", 1, 84, 8400),
    "transpose_square": on("y = Transpose(x)", 1024, 1024),
    "transpose_bytes": of(
        "y = Transpose<perm=[2, 0, 1]>(x)", lambda: below(256, 720, 1280, 3, dtype=np.uint8)
    ),
    "depth_to_space": on('y = DepthToSpace<blocksize=4, mode="CRD">(x)', 1, 48, 180, 320),
    "pad_reflect": on('y = Pad<mode="reflect">(x, p)', *PICTURE, p=[0, 0, 8, 8, 0, 0, 8, 8]),
    "pad_zeros": on("y = Pad(x, p)", *MAP, p=[0, 0, 1, 1, 0, 0, 1, 1]),
    "slice_strided": on(
        "y = Slice(x, s, e, a, t)", *PICTURE, s=[0, 0], e=[720, 1280], a=[2, 3], t=[2, 2]
    ),
    "concat_columns": on("y = Concat<axis=1>(x, x, x, x)", 100_000, 1),
    "tile": on("y = Tile(x, r)", 100, 300, r=[10, 4]),
    "gather_rows": lambda: Case(
        "y = Gather(t, x)", {"x": below(30_000, 512)}, {"t": normal(30_000, 384)}
    ),
    "gather_table": lambda: Case(
        "y = Gather(t, x)", {"x": below(256, 720, 1280)}, {"t": normal(256)}
    ),
    "gather_elements": lambda: Case(
        "y = GatherElements<axis=1>(x, i)", {"x": normal(1024, 1024), "i": below(1024, 1024, 256)}
    ),
    "gather_nd": lambda: Case(
        "y = GatherND(x, i)", {"x": normal(512, 512, 4), "i": below(512, 50_000, 2)}
    ),
    "scatter_nd": lambda: Case(
        "y = ScatterND(x, i, u)",
        {
            "x": normal(50_000, 64),
            "i": random.permutation(50_000)[:12_000, None],
            "u": normal(12_000, 64),
        },
    ),
    "scatter_add": lambda: Case(
        'y = ScatterElements<reduction="add">(x, i, u)',
        {"x": normal(2000, 64), "i": below(2000, 10_000, 64), "u": normal(10_000, 64)},
    ),
    "one_hot": of("y = OneHot(x, d, v)", lambda: below(257, 2048), d=257, v=floats(0, 1)),
    "trilu": on("y = Trilu(x)", 1024, 1024),
    "where": lambda: Case(
        "y = Where(c, x, z)", {"c": normal(*MAP) > 0, "x": normal(*MAP)}, {"z": floats(0)}
    ),
    "bytes_to_floats": of("y = Cast<to=1>(x)", lambda: below(256, *PICTURE, dtype=np.uint8)),
    "floats_to_bytes": of("y = Cast<to=2>(x)", lambda: below(256, *PICTURE, dtype=np.float32)),
    "quantize": on("y = QuantizeLinear(x, s)", *PICTURE, s=np.float32(0.02)),
    "dynamic_quantize": on("y, s, z = DynamicQuantizeLinear(x)", 512, 768),
    "sin": on("y = Sin(x)", *MAP),
    "atan": on("y = Atan(x)", *MAP),
    "gamma": of("y = Pow(x, e)", lambda: distinct(*MAP), e=floats(0.45)),
    "softplus": on("y = Softplus(x)", *MAP),
    "modulo": of("y = Mod(x, d)", lambda: below(10**6, 10**6), d=[80]),
    "einsum": on('y = Einsum<equation="bik,bjk->bij">(x, x)', 8, 256, 64),
    "determinant": on("y = Det(x)", 10_000, 3, 3),
    "random_normal": lambda: Case(
        "y = RandomNormalLike(x)", {"x": normal(1, 192, 1000)}, is_random=True
    ),
    "multinomial": lambda: Case("y = Multinomial(x)", {"x": normal(8, 32_000)}, is_random=True),
}
