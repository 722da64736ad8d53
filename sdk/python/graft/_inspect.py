"""Describing a model, and finding the node at fault."""

import json
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graft import _native
from graft._arrays import Array, numpy_dtype
from graft._errors import make_error
from graft._ort import replace
from graft._session import StrPath, session
from graft._source import Options, Stored, path_or_content, requesting

_HOST_TYPES = {
    numpy_dtype(name): name
    for name in (
        "bool",
        "f16",
        "f32",
        "f64",
        *(f"{k}{bits}" for k in "iu" for bits in (8, 16, 32, 64)),
    )
}
_PLAIN = re.compile(r"tensor\((bool|float|float16|double|u?int(8|16|32|64))\)")


@dataclass(frozen=True)
class Reduced:
    """The smallest model and inputs that were found to show a fault."""

    model: bytes = field(repr=False)
    extension: str  # ".onnx", or ".txt" for graph text.
    node_count: int
    inputs: dict[str, Array] = field(repr=False)
    expected: dict[str, Array] = field(repr=False)

    def save(self, folder: StrPath) -> None:
        """Write the files of `graft debug --reduce`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"reduced{self.extension}").write_bytes(self.model)
        for stem, arrays in (("input", self.inputs), ("expected", self.expected)):
            for number, array in enumerate(arrays.values()):
                stored = array if array.dtype in _HOST_TYPES else array.astype(np.float32)
                np.save(folder / f"{stem}_{number}.npy", stored)


@dataclass(frozen=True)
class Fault:
    """The first node that goes wrong. Its fields are those of `graft debug --json`."""

    kind: Literal["not_finite", "differs", "magnifies"]
    node: str
    op: str
    against: str
    reaches_outputs: bool
    error: float | None
    place: list[int]
    result: dict[str, Any]
    operands: list[dict[str, Any]]
    reduced: Reduced | None
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def _open(model: Stored) -> tuple[_native.ModelFile, Path | None]:
    stored = path_or_content(model)
    if isinstance(stored, bytes):
        return _native.ModelFile(session(), stored, b"model", b""), None
    path, name = Path(stored), os.fsencode(stored)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise make_error("invalid_input", f"{stored}: {error.strerror}") from error
    return _native.ModelFile(session(), content, name, name if path.is_file() else b""), path


def info(
    model: Stored,
    *,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    dims: Mapping[str, tuple[int, int]] | None = None,
) -> dict[str, Any]:
    """Describe a model or an artifact as `graft info --json` does. No code of it runs."""
    file, _ = _open(model)
    if file.source.is_artifact() and (shapes or dims):
        raise make_error("invalid_usage", "an artifact's shapes and ranges are settled already")
    with requesting(file.source, {"shapes": shapes, "dims": dims}) as request:
        return dict(json.loads(file.info(request)))


def _arrays(tensors: "list[_native.Tensor]") -> dict[str, Array]:
    return {
        name: np.frombuffer(elements, numpy_dtype(dtype)).reshape(shape).copy()
        for name, dtype, shape, elements in tensors
    }


def _onnxruntime(
    path: Path | None,
) -> "Callable[[bytes, list[_native.Tensor]], list[_native.Tensor]]":
    """Make what runs a part of the model on ONNX Runtime, with each node as it is."""
    theirs = replace.real_onnxruntime()
    options = theirs.SessionOptions()
    options.graph_optimization_level = theirs.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Parts that it refuses are expected.
    if path:
        folder = str(path.absolute().parent)
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )

    def run(model: bytes, inputs: "list[_native.Tensor]") -> "list[_native.Tensor]":
        runner = theirs.InferenceSession(model, options, ["CPUExecutionProvider"])
        names = [port.name for port in runner.get_outputs() if _PLAIN.fullmatch(port.type)]
        arrays = runner.run(names, _arrays(inputs)) if names else []
        return [
            (name, _HOST_TYPES[array.dtype], list(array.shape), array.tobytes())
            for name, array in zip(names, arrays, strict=True)
        ]

    return run


def debug(
    model: Stored,
    feeds: Mapping[str, object],
    *,
    against: Literal["reference", "onnxruntime"] = "reference",
    rtol: float | None = None,
    atol: float | None = None,
    reduce: bool = True,
    database: StrPath | None = None,
    target: str | None = None,
    threads: int | None = None,
    dims: Mapping[str, tuple[int, int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> Fault | None:
    """Find the first node whose result is not finite, or leaves what it is compared `against`.

    The model is compiled under the current PassContext, for the shapes of `feeds` unless `dims`
    keeps some open. With `reduce`, the fault has the smallest model that still shows it.
    """
    if against not in ("reference", "onnxruntime"):
        raise make_error(
            "invalid_usage", f"against is 'reference' or 'onnxruntime', not {against!r}"
        )
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not 0 <= value < math.inf:
            raise make_error(
                "invalid_usage", f"{name} is {value}, and has to be a number from 0 upwards"
            )
    for name, fed in feeds.items():
        if isinstance(fed, np.ndarray) and fed.dtype.kind in "OSU":
            raise make_error("unsupported", f"input '{name}': debug takes only numbers")
    file, path = _open(model)
    oracle = _onnxruntime(path) if against == "onnxruntime" else None
    options = Options(target=target, threads=threads, inputs=feeds, dims=dims, outputs=outputs)
    with requesting(file.source, options, database=database) as request:
        found = file.debug(request, rtol, atol, reduce, against, oracle, _note_progress)
    if found is None:
        return None
    document, text, parts = found
    fields = json.loads(document)
    if fields["error"] is None and fields["kind"] != "not_finite":
        fields["error"] = math.inf
    reduced = Reduced(*parts[:3], _arrays(parts[3]), _arrays(parts[4])) if parts else None
    return Fault(**fields, reduced=reduced, text=text)


def _note_progress(text: str) -> None:
    logging.getLogger("graft").debug("%s", text)
