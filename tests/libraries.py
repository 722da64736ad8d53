"""Calls an exported library of open sizes, with a page that cannot be touched after each buffer."""

import ctypes
import mmap
import re
from pathlib import Path

import numpy as np
import onnx

OK, INDEX_OUT_OF_RANGE, BAD_WORKSPACE, _, BAD_SIZE, NO_ROOM, BAD_OVERLAP = range(7)


def guarded(size):
    """Return bytes that are not zero, and that end where the memory does."""
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    end = ctypes.c_void_p(memory.ctypes.data + pages)
    assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    buffer = memory[pages - size : pages]
    buffer[: 1 << 24] = 0x7B
    return buffer


def tensors_in(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def split_axes(text):
    while "(" in text:
        text = re.sub(r"\([^()]*\)", "", text)
    return text.split(", ") if text else []


class Library:
    def __init__(self, name, folder="."):
        self.header = Path(folder, f"{name}.h").read_text()
        self.has_limit = "Nothing bounds" in self.header
        self._code = ctypes.CDLL(str(Path(folder, f"lib{name}.so").resolve()))
        self._name = name
        self.dims = re.findall(r"_DIM_\w+ \d+ /\* '(.*)' \*/", self.header)
        self.inputs, self.outputs = (self._ports(side) for side in ("INPUT", "OUTPUT"))

        size = ctypes.c_size_t
        room = [("data", ctypes.c_void_p), ("bytes", size), ("needed", size)]
        shape = ctypes.c_int64 * int(re.search(r"shape\[(\d+)\]", self.header)[1])
        tensor = type("Tensor", (ctypes.Structure,), {"_fields_": [*room, ("shape", shape)]})
        fields = [
            ("threads", ctypes.c_int64),
            ("limit", ctypes.c_int64),
            ("kept", ctypes.c_void_p),
            ("workspace", type("Workspace", (ctypes.Structure,), {"_fields_": room})),
            ("dims", ctypes.c_int64 * max(len(self.dims), 1)),
            ("inputs", tensor * max(len(self.inputs), 1)),
            ("outputs", tensor * len(self.outputs)),
        ]
        self.call = type("Call", (ctypes.Structure,), {"_fields_": fields})(threads=2)
        self.buffers = {}

    def _ports(self, side):
        """List the element type and the axes of each."""
        found = re.findall(rf"_{side}_\w+ \d+ /\* '.*': (\D+)(\d*)\[(.*)\] \*/", self.header)
        return [
            (
                np.dtype("?" if kind == "bool" else f"{kind.replace('bf', 'u')}{int(bits) // 8}"),
                split_axes(axes),
            )
            for kind, bits, axes in found
        ]

    def invoke(self, function):
        return getattr(self._code, f"{self._name}_{function}")(ctypes.byref(self.call))

    def provide(self, part, size):
        buffer = self.buffers[ctypes.addressof(part)] = guarded(size)
        part.data, part.bytes = buffer.ctypes.data, size
        return buffer

    def set_inputs(self, arrays):
        for i, array in enumerate(arrays):
            self.provide(self.call.inputs[i], array.nbytes)[:] = np.frombuffer(
                array.tobytes(), "u1"
            )
            for axis, extent in zip(self.inputs[i][1], array.shape, strict=True):
                if axis in self.dims:
                    self.call.dims[self.dims.index(axis)] = extent

    def make_room(self):
        for part in (self.call.workspace, *self.call.outputs):
            self.provide(part, part.needed)

    def result(self, index):
        dtype, axes = self.outputs[index]
        part = self.call.outputs[index]
        elements = ctypes.string_at(part.data, part.needed)
        return np.frombuffer(elements, dtype).reshape(part.shape[: len(axes)])

    def run(self, *arrays, limit=0):
        """Run with just the room that the library asks for beforehand."""
        self.call.limit = limit
        self.set_inputs(arrays)
        assert self.invoke("get_sizes") == OK
        self.make_room()
        assert self.invoke("run") == OK
        return [self.result(i) for i in range(len(self.outputs))]
