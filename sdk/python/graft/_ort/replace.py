"""Puts Graft's classes and functions in the place of those of the module `onnxruntime`."""

import importlib
import importlib.machinery
import importlib.util
import sys
from types import ModuleType, SimpleNamespace

from graft import _ort
from graft._errors import make_error
from graft._ort import errors, functions
from graft._ort import fallback as fallback_module

_SESSIONS_MODULE = "onnxruntime.capi.onnxruntime_inference_collection"
_NAMES = {name: getattr(_ort, name) for name in _ort.__all__ if name not in errors.KINDS}

_original: SimpleNamespace | None = None


def _add_module(name: str, names: dict[str, object]) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)
    return module


def _stand_in_for_the_package() -> None:
    _add_module("onnxruntime", _NAMES | {"__version__": functions.FOLLOWED_VERSION})
    _add_module("onnxruntime.capi", {})
    for name in errors.NATIVE_MODULE, "onnxruntime.capi._pybind_state", _SESSIONS_MODULE:
        _add_module(name, _NAMES | errors.KINDS)


def _patch_the_package() -> SimpleNamespace:
    """Its other modules, such as the quantiser, stay as they are."""
    package = importlib.import_module("onnxruntime")
    original = SimpleNamespace(**vars(package))

    def set_severity(severity: int) -> None:
        functions.set_default_logger_severity(severity)
        original.set_default_logger_severity(severity)

    vars(package).update(_NAMES, set_default_logger_severity=set_severity)
    sessions = vars(importlib.import_module(_SESSIONS_MODULE))
    sessions.update({name: _NAMES[name] for name in ("InferenceSession", "IOBinding")})
    return original


def replace_onnxruntime(*, fallback: bool = True) -> None:
    """Make `import onnxruntime` give Graft. Call it before importing the libraries that use that.

    With `fallback`, a model that Graft refuses runs on ONNX Runtime if that is installed.
    """
    global _original
    present = sys.modules.get("onnxruntime")
    if getattr(present, "InferenceSession", None) is not _ort.InferenceSession:
        if present or importlib.util.find_spec("onnxruntime"):
            _original = _patch_the_package()
        else:
            _stand_in_for_the_package()
    fallback_module.original = _original if fallback else None


def real_onnxruntime() -> SimpleNamespace:
    """Give the names of ONNX Runtime's own module, even if Graft has taken their place."""
    if _original:
        return _original
    if "onnxruntime" in sys.modules or importlib.util.find_spec("onnxruntime"):
        package = importlib.import_module("onnxruntime")
        if package.InferenceSession is not _ort.InferenceSession:
            return SimpleNamespace(**vars(package))
    raise make_error("unsupported", "ONNX Runtime is not installed; pip install onnxruntime")
