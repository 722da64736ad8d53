"""What a model carries from one run to the next."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from graft import _native
from graft._arrays import Array, DType, Shape, as_array
from graft._errors import make_error, near_name

ROWS_AXIS = 2  # Of a cache.
_FIRST_CAPACITY = 512


class Carried(NamedTuple):
    """An input that a state holds."""

    name: str
    dtype: DType
    shape: Shape
    most_rows: int | None  # Of a cache, which may have more rows than are in use.


class State:
    """One conversation with a model, which others may share. Model.new_state makes it."""

    def __init__(
        self,
        native: _native.State,
        run: Callable[[Mapping[str, object]], list[Any]],
        tensors: list[Carried],
        batch: int,
        capacity: int | None,
    ) -> None:
        self._native = native
        self._run = run
        self._tensors = tensors
        self._numbers = {one.name: number for number, one in enumerate(tensors)}
        self._lock = threading.Lock()
        self._capacities: dict[int, int] = {}  # Of the caches, by number.
        for number, (_, dtype, declared, most_rows) in enumerate(tensors):
            shape = [size if isinstance(size, int) else 0 for size in declared]
            if shape and not isinstance(declared[0], int):
                shape[0] = batch
            if most_rows is not None and not isinstance(declared[ROWS_AXIS], int):
                shape[ROWS_AXIS] = min(_FIRST_CAPACITY if capacity is None else capacity, most_rows)
            self._write(number, np.zeros(shape, dtype))

    def run(self, inputs: Mapping[str, object]) -> list[Any]:
        """Take the other inputs by name, and return the other outputs in order."""
        for name in inputs.keys() & self._numbers.keys():
            raise make_error("invalid_usage", f"the state holds '{name}'; set it there")
        with self._lock:
            self._make_room()
            return self._run(inputs)

    def keys(self) -> list[str]:
        """List the inputs that it holds."""
        return list(self._numbers)

    def __getitem__(self, name: str) -> Array:
        """Copy what the next run gets as that input."""
        with self._lock:
            return self._read(self._number_of(name))

    def __setitem__(self, name: str, value: object) -> None:
        number = self._number_of(name)
        with self._lock:
            self._write(number, as_array(value, self._tensors[number].dtype, name))

    def _number_of(self, name: str) -> int:
        if name not in self._numbers:
            raise make_error(
                "invalid_usage", f"the state does not hold '{name}'{near_name(name, self._numbers)}"
            )
        return self._numbers[name]

    def _read(self, number: int) -> Array:
        array = np.empty(self._native.dims(number), self._tensors[number].dtype)
        self._native.read(number, array)
        return array

    def _write(self, number: int, array: Array) -> None:
        self._native.write(number, array)
        if self._tensors[number].most_rows is not None:
            self._capacities[number] = array.shape[ROWS_AXIS]

    def _make_room(self) -> None:
        """Double the caches once a run has outgrown them, or each later one would copy them."""
        for number, capacity in list(self._capacities.items()):
            if self._native.dims(number)[ROWS_AXIS] == capacity:
                continue
            cache = self._read(number)
            rows = cache.shape[ROWS_AXIS]
            more = min(rows, (self._tensors[number].most_rows or 0) - rows)
            self._write(number, np.pad(cache, [(0, 0), (0, 0), (0, max(more, 0)), (0, 0)]))
