"""The options of a session and of a run."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from graft import _native
from graft._ort.errors import failure


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry '{key}'")
    return entries[key]


@dataclass
class SessionOptions:
    """Those that are about ONNX Runtime's insides have no effect. Nor has any other attribute."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    # The methods that were called, with their arguments, for ONNX Runtime to be given too.
    calls: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list, init=False, repr=False)
    load_stop: _native.Flag = field(default_factory=_native.Flag, init=False, repr=False)

    @classmethod
    def like(cls, other: object) -> Self:
        """Take the attributes of ONNX Runtime's own class, which does not show its calls."""
        return other if isinstance(other, cls) else cls(**cls.attributes_of(other))

    @classmethod
    def attributes_of(cls, options: object) -> dict[str, Any]:
        names = (one.name for one in fields(cls) if one.init)
        return {name: getattr(options, name) for name in names if hasattr(options, name)}

    def arguments_of(self, method: str) -> list[tuple[Any, ...]]:
        return [arguments for name, arguments in self.calls if name == method]

    @property
    def entries(self) -> dict[str, str]:
        return dict(self.arguments_of("add_session_config_entry"))

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.calls.append(("add_session_config_entry", (key, value)))

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.entries, key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.calls.append(("add_free_dimension_override_by_name", (name, value)))

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        self.calls.append(("add_free_dimension_override_by_denotation", (denotation, value)))

    def add_initializer(self, name: str, value: object) -> None:
        self.calls.append(("add_initializer", (name, value)))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[object]) -> None:
        self.calls.append(("add_external_initializers", (names, values)))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        call = ("add_external_initializers_from_files_in_memory", (names, buffers, lengths))
        self.calls.append(call)

    def register_custom_ops_library(self, path: str) -> None:
        self.calls.append(("register_custom_ops_library", (path,)))

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self.calls.append(("add_provider", (name, options)))

    def add_provider_for_devices(self, devices: Sequence[object], options: dict[str, str]) -> None:
        self.calls.append(("add_provider_for_devices", (devices, options)))

    def has_providers(self) -> bool:
        return any(name.startswith("add_provider") for name, _ in self.calls)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None: ...
    def set_provider_selection_policy_delegate(self, delegate: object) -> None: ...

    def set_load_cancellation_flag(self, value: bool) -> None:
        self.load_stop.is_set = value


class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that have these options."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self.stop = _native.Flag()
        self.entries: dict[str, str] = {}
        self.delegate: Any = None  # ONNX Runtime's own, once a model has run there with these.

    @property
    def terminate(self) -> bool:
        return self.stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self.stop.is_set = bool(value)
        if self.delegate is not None:
            self.delegate.terminate = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self.entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self.entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        raise failure("unsupported", "adapters are not supported; pass their weights as inputs")
