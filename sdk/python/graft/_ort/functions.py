"""The module's own functions. Those without a body are about ONNX Runtime's insides."""

import logging

from graft import _native

PROVIDER = "CPUExecutionProvider"
FOLLOWED_VERSION = "1.32.0"

seed: int | None = None


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    """Return the release of ONNX Runtime whose interface this is."""
    return FOLLOWED_VERSION


def get_build_info() -> str:
    return f"Graft {_native.version}, with the interface of ONNX Runtime {FOLLOWED_VERSION}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def set_default_logger_severity(severity: int) -> None:
    """Set the level of the logger `graft`, from 0 for all messages to 4 for fatal ones."""
    if not 0 <= severity <= 4:
        raise RuntimeError(f"the severity is a number from 0 to 4, not {severity}")
    logging.getLogger("graft").setLevel(logging.DEBUG + 10 * severity)


def set_seed(value: int) -> None:
    """Have later sessions refuse a model whose random numbers would depend on it."""
    global seed
    seed = value


def set_default_logger_verbosity(verbosity: int) -> None: ...
def set_global_thread_pool_sizes(intra_op_num_threads: int, inter_op_num_threads: int) -> None: ...
def disable_telemetry_events() -> None: ...
def enable_telemetry_events() -> None: ...
def create_and_register_allocator(*arguments: object) -> None: ...
def create_and_register_allocator_v2(*arguments: object) -> None: ...
def preload_dlls(*arguments: object, **named: object) -> None: ...
