"""A compiled model."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graft import _native
from graft._arrays import Array, DType, Shape, as_array, numpy_dtype, shape_of
from graft._errors import make_error, near_name
from graft._meanings import Meaning, Texts
from graft._session import StrPath
from graft._state import ROWS_AXIS, Carried, State

# Its backend, its name, the nodes that it comes from, and its nanoseconds.
KernelEvent = tuple[str, str, str, int]


@dataclass(frozen=True)
class Port:
    """An input or an output. An open dimension of its shape is a name or an expression."""

    name: str
    dtype: DType
    shape: Shape
    # Of an input that decides a shape: the only value that it accepts. It may be left out.
    bound_value: Array | None = field(default=None, compare=False)
    meaning: Meaning = field(default=Meaning(), compare=False, repr=False)


class _Stored(NamedTuple):
    """A port as the host has it."""

    name: str
    dtype: DType
    meaning: Meaning
    port: Port


def _stored(
    name: str, type_name: str, dims: list[int], names: list[str], bound: bytes | None, document: str
) -> _Stored:
    dtype, meaning = numpy_dtype(type_name), Meaning.parse(document)
    value = None if bound is None else np.frombuffer(bound, dtype).reshape(dims)
    port = Port(name, meaning.dtype(dtype), shape_of(dims, names), value, meaning)
    return _Stored(name, dtype, meaning, port)


class Model:
    """Runs on NumPy arrays or DLPack tensors, from any number of threads at once."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self.report: dict[str, Any] | None = None  # If graft.compile was asked for it.
        self._inputs = [_stored(*port) for port in native.inputs()]
        self._outputs = [_stored(*port) for port in native.outputs()]
        parts = {one.meaning.shapes for one in self._outputs if one.meaning.shapes}
        self.inputs = tuple(one.port for one in self._inputs)
        self.outputs = tuple(one.port for one in self._outputs if one.name not in parts)
        self._input_names = [port.name for port in self.inputs]
        self._known_names = frozenset(self._input_names)
        meanings = [one.meaning for one in self._inputs + self._outputs]
        self._is_plain = not any(meaning.type for meaning in meanings)
        self._texts = max((meaning.texts for meaning in meanings), key=len, default={})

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

    def run(
        self,
        inputs: Mapping[str, object],
        *,
        stop: _native.Flag | None = None,
        kernels: list[KernelEvent] | None = None,
    ) -> list[Any]:
        """Take the inputs by name, and return the outputs in order. `kernels` gets their times."""
        return self._run(inputs, None, self._inputs, self._outputs, stop, kernels)

    def profile(self, inputs: Mapping[str, object], *, runs: int = 20) -> dict[str, Any]:
        """Time each kernel, after one run to warm up.

        It gives `kernels` and `peak_gflops` as `graft bench --profile --json` does, and a `trace`
        for Perfetto.
        """
        if runs < 1:
            raise make_error("invalid_usage", f"runs is {runs}, and has to be at least 1")
        arrays, _ = self._arrays(inputs, self._inputs)
        return dict(json.loads(_native.profile(self._native, arrays, runs)))

    def new_state(
        self,
        carried: Mapping[str, str] | None = None,
        *,
        batch: int = 1,
        capacity: int | None = None,
    ) -> State:
        """Start a conversation, in which each of the `carried` outputs is an input of the next run.

        By default those are a language model's caches. They start as zeros, with `batch` for an
        open first axis and 0 for other open ones. A cache grows once it has `capacity` tokens.
        """
        pairs = self._usual_pairs() if carried is None else dict(carried)
        if not pairs:
            raise make_error("invalid_usage", "say which outputs are carried to which inputs")
        outputs = [one.name for one in self._outputs]
        for side, names, known in (
            ("output", pairs, outputs),
            ("input", pairs.values(), self._input_names),
        ):
            for name in set(names) - set(known):
                raise make_error(
                    "invalid_usage", f"the model has no {side} '{name}'{near_name(name, known)}"
                )
        numbers = [(outputs.index(o), self._input_names.index(i)) for o, i in pairs.items()]
        native = self._native.new_state(numbers)
        tensors = [self._carried(output, number) for output, number in numbers]
        given = [None if one.name in pairs.values() else one for one in self._inputs]
        taken = [None if one.name in pairs else one for one in self._outputs]
        return State(
            native, lambda feed: self._run(feed, native, given, taken), tensors, batch, capacity
        )

    def _carried(self, output: int, number: int) -> Carried:
        past, present = self._inputs[number], self._outputs[output]
        both = zip(past.port.shape, present.port.shape, strict=True)
        shape = [new if isinstance(new, int) else old for old, new in both]
        most_rows = None
        if present.meaning.window and not isinstance(shape[ROWS_AXIS], int):
            shape[ROWS_AXIS] = present.meaning.window
        elif present.meaning.cache_of == past.name:
            most_rows = self._native.most_extent(number, ROWS_AXIS)
        return Carried(past.name, past.dtype, tuple(shape), most_rows)

    def _usual_pairs(self) -> dict[str, str]:
        """Find the caches, also by the names that exporters give them."""
        pairs = {
            port.name: port.meaning.cache_of or port.name.replace("present", "past_key_values", 1)
            for port in self.outputs
        }
        return {new: old for new, old in pairs.items() if old in self._known_names and old != new}

    def _arrays(
        self, inputs: Mapping[str, object], given: Sequence[_Stored | None]
    ) -> tuple[list[Array | None], Texts | None]:
        if not self._known_names.issuperset(inputs):
            unknown = next(name for name in inputs if name not in self._known_names)
            near = near_name(unknown, self._input_names)
            raise make_error(
                "invalid_usage", f"the model has no input '{unknown}'; it has {self._listed}{near}"
            )
        texts = None if self._is_plain else Texts(self._texts)
        arrays: list[Array | None] = []
        for one in given:
            if one is None:
                arrays.append(None)
                continue
            name, dtype, meaning, port = one
            value = inputs.get(name)
            if value is None:
                if port.bound_value is None:
                    raise make_error("invalid_usage", f"input '{name}' is missing")
                arrays.append(None)
            elif texts:
                arrays.append(meaning.encode(value, dtype, name, texts))
            else:
                arrays.append(as_array(value, dtype, name))
        return arrays, texts

    def _run(
        self,
        inputs: Mapping[str, object],
        state: _native.State | None,
        given: Sequence[_Stored | None],
        taken: Sequence[_Stored | None],
        stop: _native.Flag | None = None,
        kernels: list[KernelEvent] | None = None,
    ) -> list[Any]:
        """Run with the ports that the state does not carry."""
        arrays, texts = self._arrays(inputs, given)
        results = [
            np.ndarray(shape, one.dtype, block)
            for one, (shape, block) in zip(
                taken, self._native.run(arrays, state, stop, kernels), strict=True
            )
            if one
        ]
        if texts is None:
            return results
        named = dict(zip((one.name for one in taken if one), results, strict=True))
        ports = (port for port in self.outputs if port.name in named)
        return [port.meaning.decode(named[port.name], named, texts) for port in ports]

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
