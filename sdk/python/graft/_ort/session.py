"""InferenceSession."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from graft._errors import Error
from graft._model import KernelEvent
from graft._ort import fallback
from graft._ort.binding import IOBinding
from graft._ort.compiled import Compiled
from graft._ort.errors import failure
from graft._ort.functions import PROVIDER
from graft._ort.model_file import ModelFile, ModelMetadata, NodeArg
from graft._ort.options import RunOptions, SessionOptions
from graft._ort.profile import Profile
from graft._ort.values import OrtMemoryInfo, OrtValue
from graft._source import Stored, path_or_content
from graft._state import State

Providers = Sequence[str | tuple[str, object]] | None
_logger = logging.getLogger("graft")


def _kind_of_load_failure(error: Error, model: str | bytes) -> str | None:
    if error.code == "cancelled":
        return "ModelLoadCanceled"
    if error.code != "invalid_input":
        return None
    if isinstance(model, str) and not Path(model).exists():
        return "NoSuchFile"
    return "InvalidGraph" if ModelFile(model).is_onnx else "InvalidProtobuf"


def _write_unchanged(model: str | bytes, path: Path) -> None:
    """Stand in for the optimised model, which a program may load later."""
    file = ModelFile(model)
    is_beside = isinstance(model, str) and Path(model).parent.resolve() == path.parent.resolve()
    if path.suffix == ".ort" or not file.is_onnx or (file.external_files and not is_beside):
        _logger.warning("the optimised model %s is not written", path)
    elif not (isinstance(model, str) and path.exists() and path.samefile(model)):
        path.write_bytes(bytes(file.content))


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession. `target` chooses the hardware."""

    def __init__(
        self,
        path_or_bytes: Stored,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: object = None,
        *,
        target: str | None = None,
        **ignored: object,
    ) -> None:
        model = path_or_content(path_or_bytes)
        self._options = SessionOptions.like(sess_options or SessionOptions())
        # Libraries read these three.
        self._model_path = model if isinstance(model, str) else None
        self._sess_options = self._options
        self._providers = [PROVIDER]
        self.set_providers(providers)
        is_strict = self._options.entries.get("session.disable_cpu_ep_fallback") == "1"
        self._theirs = None if is_strict else fallback.original
        self._model = model
        self._lock = threading.Lock()
        is_profiled = self._options.enable_profiling
        self._profile = Profile(self._options.profile_file_prefix) if is_profiled else None
        self._profile_start_ns = self._profile.start_ns if self._profile else 0

        start = time.monotonic_ns()
        self._metadata = ModelFile(model).metadata()
        self._engine: Compiled | fallback.Fallback
        try:
            self._engine = compiled = Compiled(model, self._options, target)
        except Error as error:
            if not self._theirs or error.code == "cancelled":
                kind = _kind_of_load_failure(error, model)
                raise failure(error.code, str(error), kind) from None
            self._fall_back(error)
        else:
            if self._options.optimized_model_filepath:
                _write_unchanged(model, Path(self._options.optimized_model_filepath))
            if not compiled.may_compile_again:
                self._theirs, self._model = None, b""
        if self._profile:
            self._profile.add_span("session_initialization", start, [])

    def _fall_back(self, refusal: Error) -> None:
        with self._lock:
            if self._theirs:
                self._engine = fallback.Fallback(self._theirs, self._model, self._options)
                self._theirs, self._model = None, b""
                cause = str(refusal).partition("\n")[0]
                _logger.warning("Graft refuses a model, which runs on ONNX Runtime: %s", cause)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all."""
        if OrtValue in map(type, input_feed.values()):
            input_feed = {k: v.value if type(v) is OrtValue else v for k, v in input_feed.items()}
        options = run_options if isinstance(run_options, RunOptions) else None
        profile, engine = self._profile, self._engine
        kernels: list[KernelEvent] | None = [] if profile else None
        start = time.monotonic_ns() if profile else 0
        try:
            outputs = engine.run(output_names, input_feed, options, kernels)
        except Error as error:
            if error.code == "unsupported":
                self._fall_back(error)
            if self._engine is engine:
                raise failure(error.code, str(error)) from None
            return self.run(output_names, input_feed, run_options)
        if profile:
            profile.add_span("model_run", start, kernels or [])
        return outputs

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Call back from another thread with the outputs, `user_data`, and a failure's message."""

        def work(feed: Mapping[str, object]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=(dict(input_feed),), name="graft-run").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(one) for one in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding.targets:
            raise failure("invalid_usage", "no output is bound")
        iobinding.deliver(self.run(list(iobinding.targets), iobinding.inputs, run_options))

    def new_state(
        self,
        carried: Mapping[str, str] | None = None,
        *,
        batch: int = 1,
        capacity: int | None = None,
    ) -> State:
        """The same as Model.new_state."""
        if not isinstance(self._engine, Compiled) or self._engine.general is None:
            raise failure("invalid_usage", "only a model that Graft compiles once has a state")
        return self._engine.general.new_state(carried, batch=batch, capacity=capacity)

    def get_inputs(self) -> list[NodeArg]:
        return self._engine.inputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._engine.defaults()

    def get_outputs(self) -> list[NodeArg]:
        return self._engine.outputs()

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self.get_outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Providers = None, provider_options: object = None) -> None:
        for provider in providers or []:
            if (name := provider if isinstance(provider, str) else provider[0]) != PROVIDER:
                _logger.warning("the provider %s is ignored; `target` chooses the hardware", name)

    def end_profiling(self) -> str:
        """Write the profile and return its path, or nothing if there is none."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start_ns

    def get_tuning_results(self) -> list[object]:
        return []

    # These are about ONNX Runtime's providers.
    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None: ...
    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None: ...
    def enable_fallback(self) -> None: ...
    def disable_fallback(self) -> None: ...
