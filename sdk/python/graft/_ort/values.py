"""OrtValue, which here is a NumPy array, and the descriptions of its memory."""

import ctypes
import enum
import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graft._arrays import Array, DType
from graft._ort.errors import failure

# By ONNX's number, its name and NumPy's.
ELEMENT_TYPES = {
    number: (name.partition(":")[0], name.rpartition(":")[2])
    for number, name in enumerate(
        [
            *("float:float32", "uint8", "int8", "uint16", "int16", "int32", "int64"),
            *("string:object", "bool", "float16", "double:float64", "uint32", "uint64"),
            *("complex64", "complex128", "bfloat16", "float8e4m3fn:float8_e4m3fn"),
            *("float8e4m3fnuz:float8_e4m3fnuz", "float8e5m2:float8_e5m2"),
            *("float8e5m2fnuz:float8_e5m2fnuz", "uint4", "int4"),
        ],
        start=1,
    )
}
_NUMBERS = {numpy_name: number for number, (_, numpy_name) in ELEMENT_TYPES.items()}


def dtype_of(element_type: Any) -> DType:  # noqa: ANN401
    """Take ONNX's number of a type, or whatever NumPy takes."""
    if isinstance(element_type, int):
        importlib.import_module("ml_dtypes")
        element_type = ELEMENT_TYPES[element_type][1]
    dtype: DType = np.dtype(element_type)
    return dtype


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise failure("unsupported", f"tensors are on the device 'cpu', not '{device_type}'")


def view_of(address: int, shape: Sequence[int], element_type: object) -> Array:
    """View memory that the caller keeps alive."""
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or (size > 0 and not address):
        raise failure("invalid_usage", "a buffer needs an address, and a type of numbers")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.ndarray(tuple(shape), dtype, memory)


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT


class OrtArenaCfg:
    """Has no effect."""

    def __init__(self, *settings: object) -> None: ...


class OrtDevice:
    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        require_cpu(ort_device_name)
        return cls()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0


class OrtValue:
    """A tensor, or a list for a sequence. It shares the memory of its array."""

    def __init__(self, value: Any) -> None:  # noqa: ANN401
        self.value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        dtype = dtype_of(onnx_element_type)
        if dtype.name.endswith("int4") or dtype.itemsize != data.itemsize:
            raise failure("unsupported", f"an array of {data.dtype} cannot stand for {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: object,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        require_cpu(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:  # noqa: ANN401
        return cls(np.asarray(np.from_dlpack(data), order="C"))

    def numpy(self) -> Array:
        if not self.is_tensor():
            raise failure("invalid_usage", "the value is no tensor")
        array: Array = self.value
        return array

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:  # noqa: ANN401
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        array, target = np.asarray(data), self.numpy()
        if array.dtype != target.dtype or array.size != target.size:
            raise failure("invalid_input", "the new elements are of another type or number")
        target[...] = array.reshape(target.shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        return _NUMBERS[self.numpy().dtype.name]

    def data_type(self) -> str:
        if self.is_tensor():
            return f"tensor({ELEMENT_TYPES[self.element_type()][0]})"
        return f"seq({OrtValue(self.value[0]).data_type()})" if self.value else "seq()"

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self.value is not None

    def is_tensor(self) -> bool:
        return isinstance(self.value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.value, list)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
