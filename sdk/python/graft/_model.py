"""A compiled model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graft import _native
from graft._arrays import Array, DType, Shape, as_array, numpy_dtype, shape_of
from graft._errors import make_error
from graft._session import StrPath


@dataclass(frozen=True)
class Port:
    """An input or an output. An open dimension of its shape is a name or an expression."""

    name: str
    dtype: DType
    shape: Shape
    # Of an input that decides a shape: the only value that it accepts. It may be left out.
    bound_value: Array | None = field(default=None, compare=False)


def _port(
    name: str, type_name: str, dims: list[int], names: list[str], bound: bytes | None
) -> Port:
    dtype = numpy_dtype(type_name)
    value = None if bound is None else np.frombuffer(bound, dtype).reshape(dims)
    return Port(name, dtype, shape_of(dims, names), value)


class Model:
    """Runs on NumPy arrays or DLPack tensors, from any number of threads at once."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self.inputs = tuple(_port(*port) for port in native.inputs())
        self.outputs = tuple(_port(*port) for port in native.outputs())
        self._input_names = [port.name for port in self.inputs]
        self._known_names = frozenset(self._input_names)

    def __call__(self, /, *inputs: object, **named: object) -> Any:  # noqa: ANN401
        """Return the output's array, or a tuple if there are several."""
        if len(inputs) > len(self.inputs):
            raise make_error(
                "invalid_usage", f"{len(inputs)} inputs are given, and the model has {self._listed}"
            )
        for name, value in zip(self._input_names, inputs, strict=False):
            if name in named:
                raise make_error("invalid_usage", f"input '{name}' is given twice")
            named[name] = value
        outputs = self.run(named)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, inputs: Mapping[str, object]) -> list[Array]:
        """Take the inputs by name, and return the outputs in order."""
        if not self._known_names.issuperset(inputs):
            unknown = next(name for name in inputs if name not in self._known_names)
            raise make_error(
                "invalid_usage", f"the model has no input '{unknown}'; it has {self._listed}"
            )
        arrays: list[Array | None] = []
        for port in self.inputs:
            value = inputs.get(port.name)
            if value is None and port.bound_value is None:
                raise make_error("invalid_usage", f"input '{port.name}' is missing")
            arrays.append(None if value is None else as_array(value, port.dtype, port.name))
        return [
            np.ndarray(shape, port.dtype, block)
            for port, (shape, block) in zip(self.outputs, self._native.run(arrays), strict=True)
        ]

    def save(self, path: StrPath) -> None:
        """Write an artifact. Whatever happens, the file has its old content or all of the new."""
        self._native.save(os.fsencode(path))

    @property
    def _listed(self) -> str:
        return ", ".join(f"'{name}'" for name in self._input_names) or "none"

    def __repr__(self) -> str:
        def ports(side: tuple[Port, ...]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in side)

        return f"<graft.Model ({ports(self.inputs)}) -> ({ports(self.outputs)})>"
