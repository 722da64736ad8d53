"""The host's failures as exceptions."""

import difflib
from collections.abc import Iterable
from typing import Any, Self


class Error(RuntimeError):
    """A failure. `code` is the host's name for it, such as "build_error"."""

    report: dict[str, Any] | None = None  # Of a compile that was asked for one.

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


def near_name(name: object, known: Iterable[str]) -> str:
    """Give the end of a message that suggests a name, if one is near."""
    near = difflib.get_close_matches(str(name), list(known), n=1, cutoff=0.7)
    return f"; did you mean '{near[0]}'?" if near else ""
