"""Graft compiles ONNX models into native code.

model = graft.compile("resnet18.onnx")
scores = model(image)
"""

from graft import _native, _ort
from graft._context import Instrument, PassContext, PassEvent
from graft._errors import Error, InvalidInputError, UnsupportedError, UsageError
from graft._inspect import Fault, Reduced, debug, info
from graft._model import Model, Port
from graft._ort import *  # noqa: F403
from graft._ort.replace import replace_onnxruntime
from graft._session import add_plugin, onnxruntime_provider, plugins, prefix, targets
from graft._source import Options, Progress, compile, extract_tasks, load, save, tune
from graft._state import State

__version__: str = _native.version

__all__ = [
    "Error",
    "Fault",
    "Instrument",
    "InvalidInputError",
    "Model",
    "Options",
    "PassContext",
    "PassEvent",
    "Port",
    "Progress",
    "Reduced",
    "State",
    "UnsupportedError",
    "UsageError",
    "add_plugin",
    "compile",
    "debug",
    "extract_tasks",
    "info",
    "load",
    "onnxruntime_provider",
    "plugins",
    "prefix",
    "replace_onnxruntime",
    "save",
    "targets",
    "tune",
]
__all__ += _ort.__all__
