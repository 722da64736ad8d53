"""A session's failure is both a graft.Error and the exception that ONNX Runtime would raise."""

import functools
import sys

from graft._errors import Error, make_error

NATIVE_MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"


class Fail(Exception):
    pass


class InvalidArgument(Exception):
    pass


class NoSuchFile(Exception):
    pass


class NoModel(Exception):
    pass


class EngineError(Exception):
    pass


class RuntimeException(Exception):
    pass


class InvalidProtobuf(Exception):
    pass


class ModelLoaded(Exception):
    pass


class NotImplemented(Exception):
    pass


class InvalidGraph(Exception):
    pass


class EPFail(Exception):
    pass


class ModelLoadCanceled(Exception):
    pass


KINDS = {
    name: kind
    for name, kind in globals().items()
    if isinstance(kind, type) and kind.__module__ == __name__
}
_KIND_OF_CODE = {
    "invalid_input": "InvalidArgument",
    "invalid_usage": "InvalidArgument",
    "unsupported": "NotImplemented",
    "device_error": "EPFail",
}


@functools.cache
def _class_of(name: str, *bases: type) -> type[Error]:
    def reduce(self: Error) -> tuple[object, ...]:
        return failure, (self.code, str(self), name)

    return type(name, tuple(dict.fromkeys(bases)), {"__module__": "graft", "__reduce__": reduce})


def failure(code: str, message: str, kind: str | None = None) -> Error:
    """Make an exception that a library catches, whether it names our class or ONNX Runtime's."""
    kind = kind or _KIND_OF_CODE.get(code, "Fail")
    theirs = getattr(sys.modules.get(NATIVE_MODULE), kind, KINDS[kind])
    bases: list[type] = [type(make_error(code, message)), KINDS[kind], theirs]
    return _class_of(kind, *bases)(code, message)
