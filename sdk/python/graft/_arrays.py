"""Between NumPy's arrays and the host's tensors."""

import importlib
import re
from typing import Any

import numpy as np
import numpy.typing as npt

from graft._errors import make_error

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int | str | None, ...]

_KINDS = {"bool": "bool", "bf": "bfloat", "f": "float", "i": "int", "u": "uint"}


def numpy_dtype(name: str) -> DType:
    """Translate the host's name of an element type."""
    if name == "bf16":
        # It registers the name with NumPy, but is slow to import and seldom needed.
        importlib.import_module("ml_dtypes")
    dtype: DType = np.dtype(re.sub(r"^\D+", lambda kind: _KINDS[kind[0]], name))
    return dtype


def shape_of(dims: list[int], names: list[str]) -> Shape:
    """Give an open dimension as its name, or as None if it has none."""
    return tuple(dim if dim >= 0 else names[axis] or None for axis, dim in enumerate(dims))


def _from_numbers(value: object, dtype: DType) -> Array:
    """Convert Python's numbers and lists, unless that would change an integer."""
    given = np.asarray(value)
    if given.dtype.kind not in "biuf":
        return given
    converted = given.astype(dtype)
    return converted if dtype.kind not in "biu" or np.array_equal(converted, given) else given


def as_array(value: object, dtype: DType, name: str) -> Array:
    """View the value as a dense array. Only one that is strided or misaligned is copied."""
    if isinstance(value, np.ndarray):
        array = value
    elif isinstance(value, (list, tuple, int, float)) and not isinstance(value, np.generic):
        array = _from_numbers(value, dtype)
    elif hasattr(value, "__dlpack__"):
        try:
            array = np.from_dlpack(value)
        except (BufferError, RuntimeError) as error:
            raise make_error("invalid_input", f"input '{name}': {error}") from error
    else:
        array = np.asarray(value)
    if array.dtype != dtype:
        raise make_error(
            "invalid_input", f"input '{name}': the model takes {dtype}, not {array.dtype}"
        )
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")
