"""From a model as it is stored to one that runs: compiling, loading and tuning."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypedDict, Unpack

from graft import _native
from graft._arrays import Array, numpy_dtype
from graft._context import ConfigValue, PassContext
from graft._errors import Error, make_error, near_name
from graft._meanings import as_example
from graft._model import Model
from graft._session import StrPath, session


class Serializable(Protocol):
    """Such as onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Stored = StrPath | bytes | Serializable


class Options(TypedDict, total=False):
    """The keyword arguments of compile, tune and extract_tasks."""

    target: str | None
    threads: int | None
    shapes: Mapping[str, int | Sequence[int]] | None  # Of inputs, or of single dimensions.
    inputs: Mapping[str, object] | None  # Examples, which fix shapes too.
    dims: Mapping[str, tuple[int, int]] | None  # Open dimensions, with their least and most.
    outputs: Sequence[str] | None  # The values or nodes at which to cut the graph.


@dataclass(frozen=True)
class Request:
    """What the native module reads graft_compile_options from."""

    shapes: dict[str, list[int]]
    examples: dict[str, tuple[str, Array]]
    dims: dict[str, tuple[int, int]]
    outputs: list[str]
    database: bytes
    opens_all: bool
    for_deployment: bool
    consumes_source: bool
    stop: _native.Flag | None
    reports: list[str] | None  # Gets the report.


@dataclass(frozen=True)
class Progress:
    """How far tuning is. The times of one inference are 0 if unknown; the best is confirmed."""

    stage: str
    trials: int
    failures: int
    seconds_spent: float
    before_ms: float
    best_ms: float


def path_or_content(model: Stored) -> str | bytes:
    if isinstance(model, (str, os.PathLike)):
        return os.fsdecode(model)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def open_source(model: Stored, files: Mapping[str, memoryview] | None = None) -> _native.Source:
    """Take `files` in the place of the external data of those names."""
    stored = path_or_content(model)
    if isinstance(stored, str):
        source = session().open(os.fsencode(stored))
    else:
        source = session().open_memory(stored, "model")
    for name, content in (files or {}).items():
        source.lend_file(name, content)
    return source


def can_reopen(model: Stored) -> bool:
    """Tell whether it can be read twice, which a pipe cannot."""
    return not isinstance(model, (str, os.PathLike)) or Path(model).is_file()


def _examples(source: _native.Source, given: Mapping[str, object]) -> dict[str, tuple[str, Array]]:
    types = {name: dtype for name, dtype, *_ in source.inputs()} if given else {}
    for name in given.keys() - types.keys():
        raise make_error(
            "invalid_usage",
            f"the model has no input '{name}'; it has {list(types)}{near_name(name, types)}",
        )
    return {
        name: (types[name], as_example(value, numpy_dtype(types[name]), name))
        for name, value in given.items()
    }


def _dims_of(shape: int | Sequence[int]) -> list[int]:
    return list(shape) if isinstance(shape, Sequence) else [shape]


@contextlib.contextmanager
def requesting(
    source: _native.Source,
    options: Options,
    *,
    database: StrPath | None = None,
    opens_all: bool = False,
    for_deployment: bool = False,
    consumes_source: bool = False,
    stop: _native.Flag | None = None,
    reports: list[str] | None = None,
) -> Iterator[Request]:
    """Put the target and the threads on top of the caller's context, and the rest in a request."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{name}'")
    outputs = options.get("outputs") or []
    request = Request(
        shapes={name: _dims_of(shape) for name, shape in (options.get("shapes") or {}).items()},
        examples=_examples(source, options.get("inputs") or {}),
        dims=dict(options.get("dims") or {}),
        outputs=[outputs] if isinstance(outputs, str) else list(outputs),
        database=os.fsencode(database or ""),
        opens_all=opens_all and not source.is_artifact(),
        for_deployment=for_deployment,
        consumes_source=consumes_source,
        stop=stop,
        reports=reports,
    )
    settings = {"target": options.get("target"), "threads": options.get("threads")}
    config: dict[str, ConfigValue] = {k: v for k, v in settings.items() if v is not None}
    with PassContext(config=config) if config else contextlib.nullcontext():
        yield request


def compile(
    model: Stored,
    *,
    database: StrPath | None = None,
    for_deployment: bool = False,
    report: bool = False,
    **options: Unpack[Options],
) -> Model:
    """Compile an ONNX model or graph text, or read an artifact whose name ends in .graft.

    Dynamic dimensions that `shapes` does not fix stay open, unless there are example `inputs`.
    `database` holds the results of tuning. With `for_deployment` the model is meant to be saved,
    so the target's devices need not be here. With `report`, the model has the compile's report,
    and so has an error; the cache is then not used.
    """
    source = open_source(model)
    opens_all = not options.get("inputs")
    reports: list[str] = []
    with requesting(
        source,
        options,
        database=database,
        opens_all=opens_all,
        for_deployment=for_deployment,
        consumes_source=True,
        reports=reports if report else None,
    ) as request:
        try:
            compiled = Model(source.compile(request))
        except Error as error:
            error.report = json.loads(reports[0]) if reports else None
            raise
    compiled.report = json.loads(reports[0]) if reports else None
    return compiled


def load(artifact: StrPath | bytes, *, threads: int | None = None) -> Model:
    """Read what Model.save or `graft compile` wrote, which is native code. It loads no compiler."""
    if isinstance(artifact, (bytes, bytearray, memoryview)):
        source = session().load_memory(bytes(artifact), "the content")
    else:
        source = session().load(os.fsencode(artifact))
    with requesting(source, {"threads": threads}) as request:
        return Model(source.compile(request))


def save(model: Model, path: StrPath) -> None:
    """The same as Model.save."""
    model.save(path)


def extract_tasks(
    model: Stored, *, database: StrPath | None = None, **options: Unpack[Options]
) -> list[dict[str, Any]]:
    """List the kernels that can be tuned, and their knobs. Nothing is measured."""
    source = open_source(model)
    with requesting(source, options, database=database) as request:
        return list(json.loads(source.extract_tasks(request)))


def tune(
    model: Stored,
    database: StrPath,
    *,
    strategy: str = "",
    runner: str = "",
    trials: int = 0,
    seconds: float = 0,
    seed: int = 0,
    at: Mapping[str, int | Sequence[int]] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Measure candidates into the database, which `compile` then takes, and return a summary.

    It ends at `trials` or `seconds`, or after 300 seconds if neither is given. What was measured
    is kept even if it is interrupted. With `at`, dimensions stay open as in `compile`, and are
    tuned at those sizes: one, or one for each case.
    """
    source = open_source(model)
    report = None if on_progress is None else lambda *fields: on_progress(Progress(*fields))
    sizes = {name: _dims_of(n) for name, n in (at or {}).items()}
    with requesting(source, options, database=database, opens_all=at is not None) as request:
        summary = source.tune(request, strategy, runner, seed, trials, seconds, sizes, report)
    return dict(json.loads(summary))
