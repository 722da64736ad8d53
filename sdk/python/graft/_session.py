"""The process's one session: its plugins and its log."""

import importlib.metadata
import importlib.util
import json
import logging
import os
import sys
import threading
from pathlib import Path
from typing import Any

from graft import _native
from graft._errors import make_error

StrPath = str | os.PathLike[str]

# The host's debug, info, notice, warning and error.
_LEVELS = (5, logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_logger = logging.getLogger("graft")
_lock = threading.Lock()
_session: _native.Session | None = None


def _log(level: int, message: str) -> None:
    if level < len(_LEVELS):
        _logger.log(_LEVELS[level], "%s", message)
    else:
        print(message.removesuffix("\n"), file=sys.stderr)


def _folders_of(package: str) -> list[str]:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise ImportError(f"there is no package '{package}'")
    return list(spec.submodule_search_locations)


def supplied_plugin_folders() -> list[str]:
    """List the folders that other distributions name in the entry point group graft.plugins."""
    folders = []
    entries = importlib.metadata.entry_points(group="graft.plugins")
    for entry in sorted(entries, key=lambda entry: entry.name):
        try:
            folders += _folders_of(entry.module)
        except Exception as error:  # Importing its parent package may raise anything.
            _logger.warning("the entry point '%s' is skipped: %s", entry.name, error)
    return folders


def session() -> _native.Session:
    global _session
    if _session is None:
        folders = supplied_plugin_folders()  # Outside the lock, since it may run any code.
        with _lock:
            if _session is None:
                made = _native.Session(_log)
                for folder in folders:
                    made.add_plugin_dir(os.fsencode(folder))
                _session = made
    return _session


def add_plugin(path: StrPath) -> None:
    """Put a plugin's file, or a folder of plugins, before the standard search."""
    add = session().add_plugin_dir if Path(path).is_dir() else session().add_plugin
    add(os.fsencode(path))


def plugins() -> list[dict[str, Any]]:
    """List each thing that a plugin provides, and each file that was rejected."""
    return list(json.loads(session().plugins_json()))


def targets() -> list[dict[str, Any]]:
    """List the targets and their backends."""
    return list(json.loads(session().targets_json()))


def prefix() -> Path:
    """Return the folder with Graft's bin, lib and include, for CMAKE_PREFIX_PATH."""
    return Path(_native.__file__).parent


def onnxruntime_provider() -> str:
    """Return the path for onnxruntime.register_execution_provider_library."""
    path = prefix() / "lib/libgraft-onnxruntime.so"
    if not path.exists():
        raise make_error("unsupported", "Graft was built without ONNX Runtime's headers")
    return str(path)
