"""Values whose type the host lacks, and whose numbers therefore stand for something else."""

import importlib
import json
import math
from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graft._arrays import Array, DType, as_array
from graft._errors import make_error

# ONNX's names, and those of ml_dtypes. Integers are stored as their values, floats as their bits.
_SMALL_INTEGERS = {name: name for name in ("int2", "uint2", "int4", "uint4")}
_SMALL_FLOATS = {
    "float4e2m1": "float4_e2m1fn",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
}


class Texts:
    """The numbers of the model's strings, and of those that one run adds."""

    def __init__(self, known: dict[str, int]) -> None:
        self._numbers = ChainMap({}, known)
        self._count = len(known)

    def number_of(self, text: object) -> int:
        word = text.decode() if isinstance(text, bytes) else str(text)
        number = self._numbers.setdefault(word, self._count)
        self._count = max(self._count, number + 1)
        return number

    def all(self) -> Array:
        return np.array([*self._numbers.maps[1], *self._numbers.maps[0]], dtype=object)


@dataclass(frozen=True)
class Meaning:
    """A port's `meaning`, as docs/operators.md has it."""

    type: str = ""
    texts: dict[str, int] = field(default_factory=dict)
    keys: list[int | str] = field(default_factory=list)
    shapes: str = ""
    rank_may_vary: bool = False
    cache_of: str = ""
    window: int = 0

    @staticmethod
    def parse(document: str) -> "Meaning":
        fields = json.loads(document or "{}")
        return Meaning(
            fields.get("type", ""),
            {text: number for number, text in enumerate(fields.get("texts", []))},
            fields.get("keys", []),
            fields.get("shapes", ""),
            fields.get("rank_may_vary", False),
            fields.get("cache_of", ""),
            fields.get("window", 0),
        )

    def dtype(self, stored: DType) -> DType:
        if name := (_SMALL_INTEGERS | _SMALL_FLOATS).get(self.type):
            scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
            return np.dtype(scalar)
        return np.dtype(object) if self.type == "string" else stored

    def encode(self, value: object, stored: DType, name: str, texts: Texts) -> Array:
        if self.type != "string":
            return as_example(as_array(value, self.dtype(stored), name), stored, name)
        words = np.asarray(value)
        if words.dtype.kind not in "OSU" and words.size > 0:
            raise make_error(
                "invalid_input", f"input '{name}': the model takes text, not {words.dtype}"
            )
        return np.array([texts.number_of(word) for word in words.flat], stored).reshape(words.shape)

    def decode(self, array: Array, outputs: dict[str, Array], texts: Texts) -> Any:  # noqa: ANN401
        if self.type == "string":
            return texts.all()[array.ravel()].reshape(array.shape)
        if self.type == "maps":
            return [dict(zip(self.keys, row, strict=True)) for row in array.tolist()]
        if self.type == "sequence":
            shapes = outputs[self.shapes].tolist()
            parts = np.split(array, np.cumsum([math.prod(shape) for shape in shapes], dtype=int))
            return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        dtype = self.dtype(array.dtype)
        return array.astype(dtype) if self.type in _SMALL_INTEGERS else array.view(dtype)


def as_example(value: object, stored: DType, name: str) -> Array:
    """Give an input as it is stored, before a compile has told what its numbers stand for."""
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.name in _SMALL_INTEGERS:
            value = value.astype(stored)
        elif value.dtype.name in _SMALL_FLOATS.values():
            value = value.view(np.uint8)
        elif value.dtype.kind in "OSU" and stored == np.int64:
            value = np.zeros(value.shape, stored)
    return as_array(value, stored, name)
