"""Shows that importing ONNX and running the passes take time linear in the number of nodes.

    python tests/bench/scaling.py build/bin/graft

For each shape of graph it prints the processor time of `graft opt` at 10,000 and 100,000 nodes,
without passes and with them. Linear growth is a ratio near 10, and quadratic one near 100.
"""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNELS = 4
SHAPE = [1, CHANNELS, 2, 2]


class Builder:
    """Collects the nodes of a model whose one input is "x"."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def has_room(self) -> bool:
        return len(self.nodes) < self.size

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.uniform(0.5, 1, shape))

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        graph = helper.make_graph(
            self.nodes,
            "scaling",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def convolutions(b: Builder) -> list[str]:
    """Residual blocks with batch norms and scales to fold."""
    x = "x"
    while b.has_room():
        y = b.add("Conv", x, b.weights(CHANNELS, CHANNELS, 1, 1))
        y = b.add("BatchNormalization", y, *(b.weights(CHANNELS) for _ in range(4)))
        y = b.add("Mul", b.add("Relu", y), b.weights(CHANNELS, 1, 1))
        x = b.add("Add", x, y)
    return [x]


def transformer(b: Builder) -> list[str]:
    """Layer norm, attention and GELU, all spelled out."""
    x = "x"
    while b.has_room():
        centered = b.add("Sub", x, b.add("ReduceMean", x, axes=[-1]))
        variance = b.add("ReduceMean", b.add("Pow", centered, b.constant(2)), axes=[-1])
        y = b.add("Div", centered, b.add("Sqrt", b.add("Add", variance, b.constant(1e-5))))
        scores = b.add("MatMul", y, b.add("Transpose", y, perm=[0, 1, 3, 2]))
        y = b.add("MatMul", b.add("Softmax", b.add("Div", scores, b.constant(8))), y)
        y = b.add("Add", b.add("MatMul", y, b.add("Transpose", b.weights(2, 2))), b.weights(2))
        gate = b.add("Add", b.add("Erf", b.add("Div", y, b.constant(2**0.5))), b.constant(1))
        x = b.add("Add", x, b.add("Mul", b.add("Mul", y, gate), b.constant(0.5)))
    return [x]


def views(b: Builder) -> list[str]:
    """One chain that collapses whole, with shapes computed from the tensors."""
    x = "x"
    while b.has_room():
        x = b.add("Transpose", b.add("Reshape", x, b.add("Shape", x)), perm=[0, 1, 3, 2])
    return [x]


def fan_out(b: Builder) -> list[str]:
    """One value with very many readers that are all alike, joined by one node."""
    scale = b.constant(3)
    parts = []
    while b.has_room():
        parts.append(b.add("Mul", "x", scale))
    return [b.add("Concat", *parts, axis=0)]


def many_outputs(b: Builder) -> list[str]:
    """Every other node is an output, and gets replaced."""
    outputs = []
    while b.has_room():
        outputs.append(b.add("Mul", b.add("Add", "x", b.weights()), b.constant(1)))
    return outputs


def constant_ladder(b: Builder) -> list[str]:
    """A chain of constant nodes, each of which the main chain reads."""
    x, step = "x", b.weights(2)
    while b.has_room():
        step = b.add("Cos", step)
        x = b.add("Max", x, step)
    return [x]


def shape_ladder(b: Builder) -> list[str]:
    """A chain of constant nodes, each of which decides a shape."""
    x, shape = "x", b.constant(SHAPE, np.int64)
    while b.has_room():
        shape = b.add("Abs", shape)
        x = b.add("Reshape", x, shape)
    return [x]


SHAPES: list[Callable[[Builder], list[str]]] = [
    convolutions,
    transformer,
    views,
    fan_out,
    many_outputs,
    constant_ladder,
    shape_ladder,
]


def processor_seconds(command: list[str]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = spent()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return spent() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graft", help="the graft command")
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    arguments = parser.parse_args()

    print("| Graph | Import, s | Ratio | Import and passes, s | Ratio |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            paths = [Path(folder) / f"{size}.onnx" for size in arguments.sizes]
            for size, path in zip(arguments.sizes, paths, strict=True):
                builder = Builder(size)
                onnx.save(builder.model(shape(builder)), path)
            cells = [shape.__name__.replace("_", " ")]
            for level in ("0", "3"):
                command = [arguments.graft, "opt", "--strict", "--opt-level", level]
                small, large = (processor_seconds([*command, str(path)]) for path in paths)
                cells += [f"{small:.2f}, {large:.2f}", f"{large / small:.1f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
