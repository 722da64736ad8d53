"""Runs a model that Graft refuses on the ONNX Runtime that it has replaced."""

import enum
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from graft._ort import functions
from graft._ort.model_file import NodeArg
from graft._ort.options import RunOptions, SessionOptions
from graft._ort.values import OrtValue

# The names of its module as they were, if it is installed and may be used.
original: SimpleNamespace | None = None


def _node_args(args: Sequence[Any]) -> list[NodeArg]:
    return [NodeArg(arg.name, arg.type, arg.shape) for arg in args]


class Fallback:
    """It has the methods of compiled.Compiled."""

    def __init__(self, theirs: SimpleNamespace, model: object, options: SessionOptions) -> None:
        self._theirs = theirs
        settings = theirs.SessionOptions()
        for name, value in SessionOptions.attributes_of(options).items():
            if name != "enable_profiling" and hasattr(settings, name):
                setattr(settings, name, self._converted(value))
        # It borrows their memory.
        self._calls = [(name, self._converted(arguments)) for name, arguments in options.calls]
        for name, arguments in self._calls:
            getattr(settings, name)(*arguments)
        if functions.seed is not None:
            theirs.set_seed(functions.seed)
        providers = None if options.has_providers() else [functions.PROVIDER]
        self._session = theirs.InferenceSession(model, settings, providers)

    def _converted(self, value: Any) -> Any:  # noqa: ANN401
        if isinstance(value, enum.IntEnum):
            return getattr(self._theirs, type(value).__name__)(int(value))
        if isinstance(value, OrtValue):
            return self._theirs.OrtValue.ortvalue_from_numpy(value.numpy())
        if isinstance(value, (list, tuple)):
            return [self._converted(one) for one in value]
        return value

    def inputs(self) -> list[NodeArg]:
        return _node_args(self._session.get_inputs())

    def defaults(self) -> list[NodeArg]:
        return _node_args(self._session.get_overridable_initializers())

    def outputs(self) -> list[NodeArg]:
        return _node_args(self._session.get_outputs())

    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, object],
        options: RunOptions | None,
        kernels: object,
    ) -> list[Any]:
        if options and options.delegate is None:
            options.delegate = self._theirs.RunOptions()
            options.delegate.terminate = options.terminate
        return list(self._session.run(names, feed, options and options.delegate))
