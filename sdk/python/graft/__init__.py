"""Graft compiles ONNX models into native code.

model = graft.compile("resnet18.onnx")
scores = model(image)
"""

from graft import _native
from graft._context import Instrument, PassContext, PassEvent
from graft._errors import Error, InvalidInputError, UnsupportedError, UsageError
from graft._inference_session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
)
from graft._model import Model, Port
from graft._session import add_plugin, plugins, prefix, targets
from graft._source import Options, Progress, compile, extract_tasks, load, save, tune
from graft._state import State

__version__: str = _native.version

__all__ = [
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Instrument",
    "InvalidInputError",
    "Model",
    "NodeArg",
    "Options",
    "PassContext",
    "PassEvent",
    "Port",
    "Progress",
    "SessionOptions",
    "State",
    "UnsupportedError",
    "UsageError",
    "add_plugin",
    "compile",
    "extract_tasks",
    "get_available_providers",
    "load",
    "plugins",
    "prefix",
    "save",
    "targets",
    "tune",
]
