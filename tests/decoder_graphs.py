"""The operators of language models with random settings, and a small whole decoder."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_text import parse


def one_node(op, feeds, weights, order, outputs=("y",), open_axes=(), **attributes):
    """Return a model and its feeds. `order` names the operands, some of which may be left out."""
    inputs = [name if name in feeds or name in weights else "" for name in order.split()]
    while not inputs[-1]:
        inputs.pop()
    node = helper.make_node(op, inputs, outputs, domain="com.microsoft", **attributes)
    ports = []
    for name, value in feeds.items():
        shape = [dict(open_axes).get((name, axis), size) for axis, size in enumerate(value.shape)]
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        ports.append(helper.make_tensor_value_info(name, dtype, shape))
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph([node], op, ports, results, constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def packed(fields, bits):
    """Pack the last axis into bytes, the lowest bits first, and pad it with zeros."""
    each = 8 // bits
    fields = np.pad(fields, [(0, 0)] * (fields.ndim - 1) + [(0, -fields.shape[-1] % each)])
    groups = fields.reshape(*fields.shape[:-1], -1, each) << np.arange(0, 8, bits)
    return groups.sum(-1).astype(np.uint8)


def random_blocks(random, rows, count, size, bits, zeros):
    """Return the operands, and the matrix that they stand for."""
    steps = random.integers(0, 1 << bits, (rows, count, size))
    steps[0] = (1 << bits) - 1
    scales = (random.uniform(-1, 1, (rows, count)) / (1 << bits)).astype(np.float32)
    operands = {"w": packed(steps, bits), "scales": scales}
    zero = np.full((rows, count), 1 << (bits - 1))
    if zeros == "packed":
        zero = random.integers(0, 1 << bits, zero.shape)
        operands["zeros"] = packed(zero, bits)
    elif zeros == "floats":
        zero = operands["zeros"] = random.uniform(0, 1 << bits, zero.shape).astype(np.float32)
    return operands, ((steps - zero[..., None]) * scales[..., None]).reshape(rows, -1)


def block_product(seed):
    """Return a model, its feeds, and the right outputs. So do the next three."""
    random = np.random.default_rng(seed)
    bits, level = (4, 8, 2)[seed % 3], (4, 0, 4, 1)[seed % 4]
    size = int(random.choice([16, 32, 32, 64, 128, 256]))
    depth = int(size * random.integers(1, 5) - random.choice([0, 0, 5]))
    columns = int(random.choice([1, 7, 16, 40, 97]))
    zeros = random.choice(["none", "packed", "floats"][: 3 if bits == 4 else 2])
    weights, matrix = random_blocks(random, columns, -(-depth // size), size, bits, zeros)
    if random.random() < 0.4:
        weights["bias"] = random.standard_normal(columns, np.float32)
    x = random.standard_normal((random.integers(1, 3), random.choice([1, 1, 3, 37]), depth), "f4")
    x[0, 0] = random.choice([0, 1, -1]) if seed % 5 == 0 else x[0, 0]
    blocks = np.pad(x, [(0, 0), (0, 0), (0, -depth % size)]).reshape(*x.shape[:2], -1, size)
    if level == 4 and zeros != "floats" and (bits > 2 or 32 <= size <= 128):
        most = abs(blocks).max(-1, keepdims=True)
        blocks = np.rint(blocks * (np.float32(127) / np.where(most, most, 1))) * (most / 127)
    y = blocks.reshape(*x.shape[:2], -1) @ matrix.T + weights.get("bias", 0)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
    order = "x w scales zeros groups bias"
    open_axes = {("x", 1): "rows"} if seed % 2 else {}
    case = one_node(
        "MatMulNBits", {"x": x}, weights, order, "y", open_axes, accuracy_level=level, **attributes
    )
    return *case, [y.astype("f4")]


def block_gather(seed):
    random = np.random.default_rng(seed)
    bits, size, rows = (4, 8, 2)[seed % 3], int(random.choice([16, 32, 128])), 37
    zeros = random.choice(["none", "packed"])
    weights, matrix = random_blocks(random, rows, int(random.integers(1, 4)), size, bits, zeros)
    weights["w"] = weights["w"].reshape(rows, -1)
    ids = random.integers(-rows, rows, (2, random.integers(1, 9)))
    order, axes = "w ids scales zeros", {("ids", 1): "n"}
    case = one_node(
        "GatherBlockQuantized", {"ids": ids}, weights, order, "y", axes, bits=bits, block_size=size
    )
    return *case, [matrix[ids].astype("f4")]


def angles(positions, pairs):
    turns = np.arange(positions)[:, None] * 100.0 ** -np.linspace(0, 1, pairs)
    return {"cos": np.cos(turns).astype("f4"), "sin": np.sin(turns).astype("f4")}


def rotated(x, positions, tables, is_interleaved):
    """Rotate [batch, head, step, depth] by the angles at [batch, step]."""
    cos, sin = (tables[name][positions][:, None] for name in ("cos", "sin"))
    pairs = cos.shape[-1]
    first = slice(0, 2 * pairs, 2) if is_interleaved else slice(pairs)
    second = slice(1, 2 * pairs, 2) if is_interleaved else slice(pairs, 2 * pairs)
    y = x.copy()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    return y


def merged(x):
    return np.ascontiguousarray(x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1))


def rotation(seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((2, 3, random.integers(1, 6), 16), "f4")
    tables = angles(20, int(random.choice([4, 8])))
    ids = np.array([7]) if seed % 3 == 0 else random.integers(0, 20, (2, x.shape[2]))
    positions = ids if ids.ndim == 2 else ids + np.arange(x.shape[2])[None]
    y = rotated(x, positions, tables, seed // 2 % 2)
    shaped = merged if seed % 2 else np.copy
    attributes = {"rotary_embedding_dim": 2 * tables["cos"].shape[1], "interleaved": seed // 2 % 2}
    feeds = {"x": shaped(x), "ids": ids}
    case = one_node("RotaryEmbedding", feeds, tables, "x ids cos sin", num_heads=3, **attributes)
    return *case, [shaped(y)]


def attended(q, keys, values, start, bias, sinks, attributes):
    """Return one sample's [head, step, depth], for caches of just the rows in use."""
    keys, values = (x.repeat(len(q) // len(x), 0) for x in (keys, values))
    scores = q @ keys.transpose(0, 2, 1) * attributes.get("scale", q.shape[2] ** -0.5)
    if cap := attributes.get("softcap"):
        scores = np.tanh(scores / cap) * cap
    age = start + np.arange(q.shape[1])[:, None] - np.arange(keys.shape[1])
    is_seen = (age >= 0) & (age < attributes.get("local_window_size", np.inf))
    weights = np.exp((scores + bias).astype(float)) * is_seen
    return weights / (weights.sum(-1, keepdims=True) + np.exp(sinks)[:, None, None]) @ values


def group_attention(seed):
    random = np.random.default_rng(seed)
    shared, group = int(random.integers(1, 4)), int(random.choice([1, 2, 3, 7]))
    depth, steps = int(random.choice([8, 16, 48, 64, 80])), int(random.choice([1, 1, 2, 19, 70]))
    before = int(random.choice([0, 1, 63, 64, 150]))
    # ONNX Runtime continues a prompt for one sample only.
    batch = 1 if steps > 1 and before else int(random.integers(1, 3))
    starts = np.array([before, random.integers(0, before + 1)][:batch])
    total, capacity = before + steps, before + random.choice([0, steps, steps + 9])
    heads = {"q": shared * group, "k": shared, "v": shared}
    new = {n: random.standard_normal((batch, h, steps, depth), "f4") for n, h in heads.items()}
    feeds = {name: merged(x) for name, x in new.items()}
    if random.random() < 0.5:
        feeds = {"q": np.concatenate(list(feeds.values()), 2)}
    for name in "kv":
        feeds[f"past_{name}"] = random.standard_normal((batch, shared, capacity, depth), "f4")
    feeds |= {"last": (starts + steps - 1).astype("i4"), "total": np.array(total, "i4")}
    attributes = {"num_heads": heads["q"], "kv_num_heads": shared}
    for name, value in {"scale": 0.2, "softcap": 3.0, "local_window_size": 23}.items():
        attributes |= {name: value} if random.random() < 0.3 else {}
    weights = {}
    if depth % 16 == 0 and random.random() < 0.7:
        weights = angles(256, int(random.choice([8, depth // 2])))
        attributes |= {"do_rotary": 1, "rotary_interleaved": seed % 2}
        for name in "qk":
            new[name] = rotated(new[name], starts[:, None] + np.arange(steps), weights, seed % 2)
    if random.random() < 0.3:
        weights["sinks"] = random.standard_normal(heads["q"], "f4")
    bias = np.zeros((batch, 1, steps, total), "f4")
    if random.random() < 0.3:
        bias = feeds["bias"] = random.standard_normal((batch, heads["q"], steps, total), "f4")

    caches = np.zeros((2, batch, shared, max(capacity, total), depth), "f4")
    y = np.empty_like(new["q"])
    sinks = weights.get("sinks", np.full(heads["q"], -np.inf))
    for i, start in enumerate(starts):
        end = start + steps
        for cache, name in zip(caches, "kv", strict=True):
            cache[i, :, :end] = np.hstack([feeds[f"past_{name}"][i, :, :start], new[name][i]])
        used = caches[:, i, :, :end]
        y[i] = attended(new["q"][i], *used, start, bias[i, ..., :end], sinks, attributes)
    axes = {(name, 1): "steps" for name in "qkv"} | {("bias", 2): "steps", ("bias", 3): "keys"}
    axes |= {("past_k", 2): "past", ("past_v", 2): "past"}
    order = "q k v past_k past_v last total cos sin positions bias sinks"
    outputs = ["y", "present_k", "present_v"]
    case = one_node("GroupQueryAttention", feeds, weights, order, outputs, axes, **attributes)
    return *case, [merged(y), *caches]


CASES = [block_product, block_gather, rotation, group_attention]
VOCABULARY, POSITIONS = 50, 600


def small_decoder(layers=2, level=4):
    """Return a decoder with tied embeddings, in the form that onnxruntime-genai's builder gives."""
    random = np.random.default_rng(0)
    weights = angles(POSITIONS, 8) | {"one": np.array([1]), "flat": np.array([VOCABULARY, -1])}

    def product(name, x, depth, columns):
        operands, _ = random_blocks(random, columns, depth // 32, 32, 4, "none")
        weights.update({f"{name}_{key}": value for key, value in operands.items()})
        return f"""{name} = com.microsoft.MatMulNBits <K = {depth}, N = {columns}, block_size = 32,
            accuracy_level = {level}> ({x}, {name}_w, {name}_scales)"""

    def norm(result, x, skip):
        weights[f"{result}_gain"] = random.uniform(0.2, 0.6, 64).astype("f4")
        return f"""{result}, "", "", {result}_sum =
            com.microsoft.SkipSimplifiedLayerNormalization ({x}, {skip}, {result}_gain)"""

    lines = [
        "rows = Reshape(logits_w, flat)",
        "x0 = com.microsoft.GatherBlockQuantized <block_size = 32> (rows, ids, logits_scales)",
        "used = ReduceSum <keepdims = 0> (mask, one) less = Sub(used, one)",
        "last = Cast <to = 6> (less) shape = Shape <start = 1> (mask)",
        "length = Squeeze(shape) total = Cast <to = 6> (length)",
    ]
    skip, inputs, outputs = "x0", "", ""
    for i in range(layers):
        lines += [
            norm(f"a{i}", f"x{i}", skip),
            *(product(f"{n}{i}", f"a{i}", 64, c) for n, c in (("q", 64), ("k", 32), ("v", 32))),
            f"""t{i}, present_k{i}, present_v{i} = com.microsoft.GroupQueryAttention
                <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
                (q{i}, k{i}, v{i}, past_k{i}, past_v{i}, last, total, cos, sin)""",
            product(f"o{i}", f"t{i}", 64, 64),
            norm(f"b{i}", f"o{i}", f"a{i}_sum"),
            product(f"gate{i}", f"b{i}", 64, 96),
            product(f"up{i}", f"b{i}", 64, 96),
            f"s{i} = Sigmoid(gate{i}) g{i} = Mul(gate{i}, s{i}) h{i} = Mul(g{i}, up{i})",
            product(f"x{i + 1}", f"h{i}", 96, 64),
        ]
        skip = f"b{i}_sum"
        inputs += "".join(f", float[batch, 2, past, depth] past_{name}{i}" for name in "kv")
        outputs += f", present_k{i}, present_v{i}"
    lines += [norm("end", f"x{layers}", skip), product("logits", "end", 64, VOCABULARY)]
    head = f"(int64[batch, steps] ids, int64[batch, keys] mask{inputs}) => (logits{outputs})"
    return parse(head + "{" + "\n".join(lines) + "}", 21, **weights)
