"""A session's model, as Graft compiles it."""

import collections
import logging
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graft import _native
from graft._arrays import Array, DType, Shape, numpy_dtype, shape_of
from graft._context import PassContext
from graft._errors import Error, make_error
from graft._meanings import Meaning, as_example
from graft._model import KernelEvent, Model
from graft._ort import functions
from graft._ort.model_file import ModelFile, NodeArg
from graft._ort.options import GraphOptimizationLevel, RunOptions, SessionOptions
from graft._source import Options, can_reopen, open_source, requesting

_SPECIALISED_MODELS_KEPT = 8
_MADE_UP_EXTENT = 16
_ELEMENT_NAMES = {"float32": "float", "float64": "double"}
_logger = logging.getLogger("graft")


def _node_arg(name: str, dtype: DType, shape: Shape, meaning: Meaning) -> NodeArg:
    tensor = f"tensor({_ELEMENT_NAMES.get(dtype.name, dtype.name)})"
    if meaning.type == "maps":
        key = "string" if any(isinstance(key, str) for key in meaning.keys) else "int64"
        return NodeArg(name, f"seq(map({key},{tensor}))", [])
    if meaning.type == "sequence":
        return NodeArg(name, f"seq({tensor})", [])
    return NodeArg(name, f"tensor({meaning.type})" if meaning.type else tensor, list(shape))


def _takes(model: Model, arrays: Mapping[str, Array]) -> bool:
    """Tell whether a model that was compiled for some inputs is right for these."""
    return len(arrays) == len(model.inputs) and all(
        port.name in arrays
        and arrays[port.name].shape == port.shape
        and (port.bound_value is None or arrays[port.name].tobytes() == port.bound_value.tobytes())
        for port in model.inputs
    )


def _refuse_other_results(model: str | bytes, options: SessionOptions) -> None:
    for method in "add_initializer", "add_external_initializers":
        if options.arguments_of(method):
            raise make_error("unsupported", f"SessionOptions.{method} is not supported")
    if functions.seed is not None and ModelFile(model).draws_without_seed():
        raise make_error("unsupported", "set_seed is not supported; give the random nodes a seed")


def _fixed_dimensions(model: str | bytes, options: SessionOptions) -> dict[str, int]:
    fixed = dict(options.arguments_of("add_free_dimension_override_by_name"))
    for wanted, size in options.arguments_of("add_free_dimension_override_by_denotation"):
        axes = ModelFile(model).denoted_axes()
        fixed |= {name: size for denotation, name in axes if denotation.lower() == wanted.lower()}
    return fixed


def _lent_files(model: str | bytes, options: SessionOptions) -> dict[str, memoryview]:
    """Find the external data that does not lie beside the model."""
    files = {}
    folder = options.entries.get("session.model_external_initializers_file_folder_path")
    for name in ModelFile(model).external_files if folder and isinstance(model, bytes) else ():
        path = Path(folder or "", name).resolve()
        if not path.is_relative_to(Path(folder or "").resolve()) or not path.is_file():
            raise make_error("invalid_input", f"external data '{name}' is no file in {folder}")
        files[name] = memoryview(path.read_bytes())
    for call in options.arguments_of("add_external_initializers_from_files_in_memory"):
        for name, buffer, length in zip(*call, strict=True):
            files[name] = memoryview(buffer).cast("B")[:length]
    return files


class Compiled:
    """It compiles once, with the dynamic dimensions open.

    A model that cannot be compiled without its inputs is compiled when it runs, and again for other
    shapes.
    """

    def __init__(self, model: str | bytes, settings: SessionOptions, target: str | None) -> None:
        _refuse_other_results(model, settings)
        files = _lent_files(model, settings)
        source = open_source(model, files)
        self._declared = source.inputs()
        self._dtypes = {name: numpy_dtype(dtype) for name, dtype, *_ in self._declared}
        self._defaults = {name for name, *_, has_default in self._declared if has_default}
        known = {
            axis_name or f"{name}:{axis}"
            for name, _, dims, names, _ in self._declared
            for axis, (size, axis_name) in enumerate(zip(dims or [], names, strict=True))
            if size < 0
        }
        self._fixed = {k: v for k, v in _fixed_dimensions(model, settings).items() if k in known}
        self._options: Options = {
            "target": target,
            "threads": settings.intra_op_num_threads or None,
        }
        self._load_stop: _native.Flag | None = settings.load_stop
        self._specialised: collections.deque[Model] = collections.deque(
            maxlen=_SPECIALISED_MODELS_KEPT
        )
        self._lock = threading.Lock()
        self.general: Model | None = None
        # The source holds a copy of the model's files, which the compile lets go of if it can.
        consumes = can_reopen(model) and not self._defaults and not source.is_artifact()

        def source_again() -> _native.Source:
            return open_source(model, files) if consumes else source

        self._source: _native.Source | None = None
        level = int(settings.graph_optimization_level)
        keeps_qdq = settings.entries.get("session.disable_quant_qdq") == "1"
        with PassContext(
            None if level >= GraphOptimizationLevel.ORT_ENABLE_LAYOUT else level,
            disabled_passes=["fuse-quantized-layers"] * keeps_qdq,
        ):
            self._context = PassContext.current()
            try:
                self.general = self._compile(
                    source, {"shapes": self._fixed}, opens_all=True, consumes=consumes
                )
            except Error as error:
                self._source = source_again()
                if not self._inputs_may_cure(self._source, error, self._fixed):
                    raise
                self._declared_outputs = ModelFile(model).outputs()
                _logger.info("%s; it will be compiled for the inputs of each run", error)
        self._load_stop = None
        outputs = self.general.outputs if self.general else ()
        self._rank_may_vary = (
            any(port.meaning.rank_may_vary for port in outputs) and not source.is_artifact()
        )
        if self.general and (self._defaults or self._rank_may_vary):
            self._source = source_again()
        self.may_compile_again = self._source is not None

    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, object],
        options: RunOptions | None,
        kernels: list[KernelEvent] | None,
    ) -> list[Any]:
        stop = options.stop if options else None
        model = self.general
        if model is None or not self._defaults.isdisjoint(feed):
            model = self._specialised_for(feed)
        try:
            outputs = model.run(feed, stop=stop, kernels=kernels)
        except Error as error:
            # At these sizes an output may have another rank, which takes a model of its own.
            if not self._rank_may_vary or error.code != "invalid_input":
                raise
            model = self._specialised_for(feed)
            outputs = model.run(feed, stop=stop, kernels=kernels)
        if not names:
            return outputs
        by_name = {port.name: array for port, array in zip(model.outputs, outputs, strict=True)}
        for name in names:
            if name not in by_name:
                raise make_error(
                    "invalid_usage", f"the model has no output '{name}'; it has {list(by_name)}"
                )
        return [by_name[name] for name in names]

    def inputs(self) -> list[NodeArg]:
        return [arg for arg in self._declared_args() if arg.name not in self._defaults]

    def defaults(self) -> list[NodeArg]:
        return [arg for arg in self._declared_args() if arg.name in self._defaults]

    def outputs(self) -> list[NodeArg]:
        if self.general is None:
            return list(self._declared_outputs)
        ports = self.general.outputs
        return [_node_arg(port.name, port.dtype, port.shape, port.meaning) for port in ports]

    def _declared_args(self) -> list[NodeArg]:
        ports = self.general.inputs if self.general else ()
        meanings = {port.name: port.meaning for port in ports}
        args = []
        for name, _, dims, names, _ in self._declared:
            axes = enumerate(shape_of(dims or [], names))
            shape = tuple(self._fixed.get(str(size or f"{name}:{i}"), size) for i, size in axes)
            args.append(_node_arg(name, self._dtypes[name], shape, meanings.get(name, Meaning())))
        return args

    def _compile(
        self, source: _native.Source, options: Options, *, opens_all: bool, consumes: bool = False
    ) -> Model:
        with requesting(
            source,
            self._options | options,
            opens_all=opens_all,
            consumes_source=consumes,
            stop=self._load_stop,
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
