"""The host's failures as exceptions."""

from typing import Self


class Error(RuntimeError):
    """A failure. `code` is the host's name for it, such as "build_error"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))


class InvalidInputError(Error, ValueError):
    """A file or an array is malformed, or does not fit the model."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but beyond what Graft or the target handles."""


class UsageError(Error, ValueError):
    """An unknown pass, key, target or input, or a call out of order."""


_CLASSES: dict[str, type[Error]] = {
    "invalid_input": InvalidInputError,
    "unsupported": UnsupportedError,
    "invalid_usage": UsageError,
}


def make_error(code: str, message: str) -> Error:
    return _CLASSES.get(code, Error)(code, message)
