"""Time the opencl backend's products and convolutions beside CLBlast's, shape by shape.

Graft's time for a node is that of all its kernels in the whole model, with padding and fused
neighbours. CLBlast's is the least of a few calls on buffers that are already on the device. It has
no grouped convolution, so those are left out. Both use the first OpenCL device.
"""

import argparse
import ctypes
import json
import math
import subprocess
import time
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx
from race import SUITE, print_header, print_row

ROW_MAJOR, AS_IT_IS, CROSS_CORRELATION = 101, 111, 151
ALL_DEVICES, COPY_HOST_PTR = 0xFFFFFFFF, 1 << 5
Shape = tuple[int, ...]


class Clblast:
    def __init__(self) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        self.blas = ctypes.CDLL("libclblast.so.1")
        for name in ("clCreateContext", "clCreateCommandQueue", "clCreateBuffer"):
            getattr(self.cl, name).restype = c_void_p
        platform, device = c_void_p(), c_void_p()
        self.cl.clGetPlatformIDs(1, byref(platform), None)
        self.cl.clGetDeviceIDs(platform, c_uint64(ALL_DEVICES), 1, byref(device), None)
        self.context = c_void_p(self.cl.clCreateContext(None, 1, byref(device), None, None, None))
        self.queue = c_void_p(self.cl.clCreateCommandQueue(self.context, device, c_uint64(0), None))

    def buffer(self, count):
        ones = np.ones(count, np.float32)
        flags, size = c_uint64(COPY_HOST_PTR), c_size_t(ones.nbytes)
        return c_void_p(self.cl.clCreateBuffer(self.context, flags, size, ones.ctypes, None))

    def least_ms(self, function, *arguments):
        times = []
        for _ in range(3):
            start = time.perf_counter()
            if status := function(*arguments, byref(self.queue), None) or self.cl.clFinish(
                self.queue
            ):
                raise RuntimeError(f"CLBlast failed with {status}")
            times.append(time.perf_counter() - start)
        for argument in arguments:
            if isinstance(argument, c_void_p):
                self.cl.clReleaseMemObject(argument)
        return 1e3 * min(times)

    def product(self, m, n, k):
        def matrix(rows, columns):
            return self.buffer(rows * columns), c_size_t(0), c_size_t(columns)

        sizes = map(c_size_t, (m, n, k))
        operands = (c_float(1), *matrix(m, k), *matrix(k, n), c_float(0), *matrix(m, n))
        return self.least_ms(
            self.blas.CLBlastSgemm, ROW_MAJOR, AS_IT_IS, AS_IT_IS, *sizes, *operands
        )

    def convolution(self, x, weights, y, pads, strides):
        sizes = map(c_size_t, (*x[1:], *weights[2:], *pads, *strides, 1, 1, weights[0], x[0]))
        tensors = [
            part
            for shape in (x, weights, y)
            for part in (self.buffer(math.prod(shape)), c_size_t(0))
        ]
        return self.least_ms(self.blas.CLBlastSconvgemm, CROSS_CORRELATION, *sizes, *tensors)


def shapes_of(model: onnx.ModelProto) -> dict[str, Shape]:
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    for value in [*graph.input, *graph.value_info, *graph.output]:
        shapes[value.name] = tuple(d.dim_value for d in value.type.tensor_type.shape.dim)
    return shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graft", type=Path, default=Path("build/bin/graft"))
    parser.add_argument("--models", type=Path, required=True, help="made by export_models.py")
    parser.add_argument("names", nargs="*", default=SUITE, help="folders under --models")
    args = parser.parse_args()
    clblast = Clblast()
    product, convolution = cache(clblast.product), cache(clblast.convolution)

    def peer_ms(node, shapes, flops):
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type == "Conv" and given.get("group", 1) == 1:
            x, weights, y = (shapes[name] for name in (*node.input[:2], node.output[0]))
            if weights[2:] == (1, 1) and x[2:] == y[2:]:
                return product(weights[0], y[2] * y[3], weights[1])
            return convolution(x, weights, y, tuple(given["pads"][:2]), tuple(given["strides"]))
        if node.op_type in ("MatMul", "Gemm") and len(shapes.get(node.input[1], ())) == 2:
            k, n = shapes[node.input[1]][:: -1 if given.get("transB") else 1]
            return product(flops // (2 * k * n), n, k)
        return None

    print_header("Model", "Nodes", "Graft, ms", "CLBlast, ms", "Geometric mean", "Least")
    for name in args.names:
        path = args.models / name / "model.onnx"
        flags = ["--target", "opencl", "--no-fallback", "--config", "opencl.device=0", "--json"]
        command = [args.graft, "bench", path, "--profile", "--runs", "10", *flags]
        kernels = json.loads(subprocess.check_output(command))["kernels"]
        model = onnx.load(path)
        shapes = shapes_of(model)
        pairs = []
        for node in model.graph.node:
            own = [kernel for kernel in kernels if node.name in kernel["sources"].split(", ")]
            if own and (theirs := peer_ms(node, shapes, max(kernel["flops"] for kernel in own))):
                pairs.append((sum(kernel["median_ms"] for kernel in own), theirs))
        ratios = [theirs / ours for ours, theirs in pairs]
        totals = (f"{sum(column):.1f}" for column in zip(*pairs, strict=True))
        print_row(
            name, len(pairs), *totals, f"{geometric_mean(ratios):.1f}x", f"{min(ratios):.1f}x"
        )


if __name__ == "__main__":
    main()
