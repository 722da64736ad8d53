"""What an ONNX file says about itself. The numbers are those of onnx.proto's fields."""

import collections
import contextlib
import functools
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from graft import _native
from graft._ort.values import ELEMENT_TYPES

_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1  # As ONNX Runtime has one that is left out.
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class _Message:
    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._fields = collections.defaultdict(list)
        for number, value, length in _native.protobuf_fields(content):
            self._fields[number].append((value, length))

    def has(self, number: int) -> bool:
        return number in self._fields

    def number(self, number: int, default: int = 0) -> int:
        return self._fields[number][-1][0] if self.has(number) else default

    def _parts(self, number: int) -> list[memoryview]:
        return [self._content[at : at + length] for at, length in self._fields.get(number, [])]

    def text(self, number: int) -> str:
        return b"".join(self._parts(number)[-1:]).decode(errors="backslashreplace")

    def all(self, number: int) -> list["_Message"]:
        return [_Message(part) for part in self._parts(number)]

    def one(self, number: int) -> "_Message":
        return _Message((self._parts(number) or [memoryview(b"")])[-1])

    def texts_by_key(self, number: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.all(number)}


def _graphs_in(graph: _Message) -> Iterator[_Message]:
    yield graph
    for node in graph.all(1):
        for attribute in node.all(5):
            if attribute.has(6):
                yield from _graphs_in(attribute.one(6))


def _declared(value: _Message) -> NodeArg:
    tensor = value.one(2).one(1)
    name, _ = ELEMENT_TYPES.get(tensor.number(1), ("undefined", ""))
    dims = tensor.one(2).all(1)
    shape = [dim.number(1) if dim.has(1) else dim.text(2) or None for dim in dims]
    return NodeArg(value.text(1), f"tensor({name})", shape)


class ModelFile:
    """It is empty for what is no ONNX model, and for a pipe. Keep it no longer than needed."""

    def __init__(self, model: str | os.PathLike[str] | bytes) -> None:
        self.content = memoryview(model if isinstance(model, bytes) else b"")
        with contextlib.suppress(OSError, ValueError):  # Opening the model will name the cause.
            if not isinstance(model, bytes) and Path(model).is_file():
                with Path(model).open("rb") as file:
                    self.content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self._model = _Message(self.content)
        self._graph = self._model.one(7)

    @property
    def is_onnx(self) -> bool:
        return self._model.has(7)

    def metadata(self) -> ModelMetadata:
        model, graph = self._model, self._graph
        version = model.number(5, ModelMetadata.version)
        texts = model.text(2), graph.text(2), model.text(4), model.text(6), graph.text(10)
        return ModelMetadata(*texts, version, model.texts_by_key(14))

    def outputs(self) -> list[NodeArg]:
        return [_declared(value) for value in self._graph.all(12)]

    def denoted_axes(self) -> Iterator[tuple[str, str]]:
        """Give the denotation and Graft's name of each open axis of the inputs."""
        for value in self._graph.all(11):
            for axis, dim in enumerate(value.one(2).one(1).one(2).all(1)):
                yield dim.text(3), dim.text(2) or f"{value.text(1)}:{axis}"

    @functools.cached_property
    def external_files(self) -> set[str]:
        tensors = (tensor for graph in _graphs_in(self._graph) for tensor in graph.all(5))
        return {one.texts_by_key(13).get("location", "") for one in tensors if one.number(14) == 1}

    def draws_without_seed(self) -> bool:
        return any(
            node.text(4).startswith(_RANDOM_OPS)
            and all(attribute.text(1) != "seed" for attribute in node.all(5))
            for graph in _graphs_in(self._graph)
            for node in graph.all(1)
        )
