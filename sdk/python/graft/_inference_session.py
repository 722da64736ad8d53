"""The common calls of ONNX Runtime's Python API."""

import collections
import enum
import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graft import _native
from graft._arrays import Array, DType, Shape, numpy_dtype, shape_of
from graft._context import PassContext
from graft._errors import Error, make_error
from graft._meanings import Meaning, as_example
from graft._model import Model
from graft._source import Options, Stored, can_reopen, open_source, requesting
from graft._state import State

_PROVIDER = "CPUExecutionProvider"
_SPECIALISED_MODELS_KEPT = 8
_MADE_UP_EXTENT = 16
_ELEMENT_NAMES = {"float32": "float", "float64": "double"}
_logger = logging.getLogger("graft")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Any other attribute may be set, and has no effect."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    fixed_dimensions: dict[str, int] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.fixed_dimensions[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect: the keys are about ONNX Runtime's insides."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(name: str, dtype: DType, shape: Shape, meaning: Meaning) -> NodeArg:
    tensor = f"tensor({_ELEMENT_NAMES.get(dtype.name, dtype.name)})"
    if meaning.type == "maps":
        key = "string" if any(isinstance(key, str) for key in meaning.keys) else "int64"
        return NodeArg(name, f"seq(map({key},{tensor}))", [])
    if meaning.type == "sequence":
        return NodeArg(name, f"seq({tensor})", [])
    return NodeArg(name, f"tensor({meaning.type})" if meaning.type else tensor, list(shape))


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def _takes(model: Model, arrays: Mapping[str, Array]) -> bool:
    """Tell whether a model that was compiled for some inputs is right for these."""
    return len(arrays) == len(model.inputs) and all(
        port.name in arrays
        and arrays[port.name].shape == port.shape
        and (port.bound_value is None or arrays[port.name].tobytes() == port.bound_value.tobytes())
        for port in model.inputs
    )


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession.

    It compiles once, with the dynamic dimensions open. A model that cannot be compiled without its
    inputs is compiled when it runs, and again for other shapes.
    """

    def __init__(
        self,
        path_or_bytes: Stored,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, object]] | None = None,
        provider_options: object = None,
        *,
        target: str | None = None,
    ) -> None:
        settings = sess_options or SessionOptions()
        source = open_source(path_or_bytes)
        self._declared = source.inputs()
        self._dtypes = {name: numpy_dtype(dtype) for name, dtype, *_ in self._declared}
        self._defaults = {name for name, *_, has_default in self._declared if has_default}
        for provider in providers or []:
            if (name := provider if isinstance(provider, str) else provider[0]) != _PROVIDER:
                _logger.warning("the provider %s is ignored; `target` chooses the hardware", name)

        known = {name for *_, names, _ in self._declared for name in names}
        fixed = {name: size for name, size in settings.fixed_dimensions.items() if name in known}
        self._options: Options = {
            "target": target,
            "threads": settings.intra_op_num_threads or None,
        }
        self._specialised: collections.deque[Model] = collections.deque(
            maxlen=_SPECIALISED_MODELS_KEPT
        )
        self._lock = threading.Lock()
        self._general: Model | None = None
        # The source holds a copy of the model's files, which the compile lets go of if it can.
        consumes = can_reopen(path_or_bytes) and not self._defaults and not source.is_artifact()

        def source_again() -> _native.Source:
            return open_source(path_or_bytes) if consumes else source

        self._source: _native.Source | None = None
        level = int(settings.graph_optimization_level)
        with PassContext(None if level == GraphOptimizationLevel.ORT_ENABLE_ALL else level):
            self._context = PassContext.current()
            try:
                self._general = self._compile(
                    source, {"shapes": fixed}, opens_all=True, consumes=consumes
                )
            except Error as error:
                self._source = source_again()
                if not self._inputs_may_cure(self._source, error, fixed):
                    raise
                _logger.info("%s; it will be compiled for the inputs of each run", error)
        outputs = self._general.outputs if self._general else ()
        self._rank_may_vary = (
            any(port.meaning.rank_may_vary for port in outputs) and not source.is_artifact()
        )
        if self._general and (self._defaults or self._rank_may_vary):
            self._source = source_again()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Any]:
        """Return the named outputs, or all."""
        model = self._general
        if model is None or not self._defaults.isdisjoint(input_feed):
            model = self._specialised_for(input_feed)
        try:
            outputs = model.run(input_feed)
        except Error as error:
            # At these sizes an output may have another rank, which takes a model of its own.
            if not self._rank_may_vary or error.code != "invalid_input":
                raise
            model = self._specialised_for(input_feed)
            outputs = model.run(input_feed)
        if not output_names:
            return outputs
        by_name = {port.name: array for port, array in zip(model.outputs, outputs, strict=True)}
        for name in output_names:
            if name not in by_name:
                raise make_error(
                    "invalid_usage", f"the model has no output '{name}'; it has {list(by_name)}"
                )
        return [by_name[name] for name in output_names]

    def new_state(
        self,
        carried: Mapping[str, str] | None = None,
        *,
        batch: int = 1,
        capacity: int | None = None,
    ) -> State:
        """The same as Model.new_state."""
        if self._general is None:
            raise make_error("invalid_usage", "a model that is compiled for each run has no state")
        return self._general.new_state(carried, batch=batch, capacity=capacity)

    def get_inputs(self) -> list[NodeArg]:
        return [arg for arg in self._declared_args() if arg.name not in self._defaults]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [arg for arg in self._declared_args() if arg.name in self._defaults]

    def get_outputs(self) -> list[NodeArg]:
        model = self._general or next(iter(self._specialised), None)
        if model is None:
            raise make_error(
                "invalid_usage", "this model is compiled by its first run, which tells its outputs"
            )
        return [
            _node_arg(port.name, port.dtype, port.shape, port.meaning) for port in model.outputs
        ]

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def _declared_args(self) -> list[NodeArg]:
        meanings = (
            {port.name: port.meaning for port in self._general.inputs} if self._general else {}
        )
        return [
            _node_arg(
                name, self._dtypes[name], shape_of(dims or [], names), meanings.get(name, Meaning())
            )
            for name, _, dims, names, _ in self._declared
        ]

    def _compile(
        self, source: _native.Source, options: Options, *, opens_all: bool, consumes: bool = False
    ) -> Model:
        with requesting(
            source, self._options | options, opens_all=opens_all, consumes_source=consumes
        ) as request:
            return Model(source.compile(request))

    def _inputs_may_cure(self, source: _native.Source, error: Error, fixed: dict[str, int]) -> bool:
        """Try made-up inputs: what is refused with those too does not depend on them."""
        needed = [entry for entry in self._declared if entry[0] not in self._defaults]
        if any(dims is None for _, _, dims, *_ in needed):
            return error.code == "invalid_usage"
        if error.code != "unsupported":
            return False
        made_up = {
            name: np.zeros(
                [
                    size if size >= 0 else fixed.get(axis, _MADE_UP_EXTENT)
                    for size, axis in zip(dims or [], names, strict=True)
                ],
                self._dtypes[name],
            )
            for name, _, dims, names, _ in needed
        }
        try:
            with PassContext(config={"cache": False}):
                self._compile(source, {"inputs": made_up}, opens_all=False)
        except Error as again:
            return again.code != "unsupported"
        return True

    def _specialised_for(self, feed: Mapping[str, object]) -> Model:
        for name in self._dtypes.keys() - self._defaults - feed.keys():
            raise make_error("invalid_usage", f"input '{name}' is missing")
        arrays = {
            name: as_example(value, self._dtypes[name], name)
            if name in self._dtypes
            else np.asarray(value)
            for name, value in feed.items()
        }
        assert self._source is not None
        with self._lock:
            model = next((one for one in self._specialised if _takes(one, arrays)), None)
            if model is None:
                with PassContext(
                    self._context.get("opt_level"),
                    required_passes=self._context["required_passes"],
                    disabled_passes=self._context["disabled_passes"],
                    config=self._context["config"],
                ):
                    model = self._compile(self._source, {"inputs": arrays}, opens_all=False)
                self._specialised.appendleft(model)
        return model
