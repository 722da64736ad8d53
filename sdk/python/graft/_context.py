"""PassContext, and instruments that are Python objects."""

import collections
import json
import numbers
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from graft import _native
from graft._errors import make_error
from graft._session import session

ConfigValue = bool | int | float | str


@dataclass(frozen=True)
class PassEvent:
    """A pass that is about to run, or has. Its graph can be read only during the hook."""

    name: str
    milliseconds: float  # Known after the pass, like `failed`.
    failed: bool
    _graph: _native.Graph = field(repr=False)

    def ops(self) -> collections.Counter[str]:
        """Count the graph's nodes by op."""
        return collections.Counter(self._graph.ops())

    def text(self, max_elements: int = 16) -> str:
        """Print the graph, without the elements of larger constants."""
        return self._graph.text(max_elements)


class Instrument:
    """Watches passes. Any object that has some of these methods will do."""

    def enter(self) -> None:
        """Called when the context is entered."""

    def exit(self) -> None:
        """Called when it is left, whatever failed."""

    def should_run(self, event: PassEvent) -> bool:
        """Return False to skip the pass. It is not asked about required passes."""
        return True

    def before_pass(self, event: PassEvent) -> None:
        """Called with the graph as the pass gets it."""

    def after_pass(self, event: PassEvent) -> None:
        """Called with the graph as the pass left it, or as it was if the pass failed."""


_HOOKS = ("enter", "exit", "should_run", "before_pass", "after_pass")


def _dispatcher(instrument: object) -> Callable[..., bool]:
    def dispatch(hook: str, *event: Any) -> bool:  # noqa: ANN401
        method = getattr(instrument, hook, None)
        if method is None:
            return True
        result = method(PassEvent(*event)) if event else method()
        return result is None or bool(result)

    return dispatch


class _Names:
    """The host knows an instrument by name, so each object on a thread's stack borrows one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._count = 0

    def __getitem__(self, index: int) -> str:
        with self._lock:
            while self._count <= index:
                manifest = {
                    "name": f"python-{self._count}",
                    "version": _native.version,
                    "description": "Stands for an instrument that is a Python object",
                    "symbolic_extents": True,
                    "provides": [{"kind": "instrument"}],
                }
                session().register_instrument(json.dumps(manifest))
                self._count += 1
        return f"python-{index}"


@dataclass
class _Frame:
    owner: "PassContext"
    native: _native.PassContext
    dispatchers: list[Callable[..., bool]]


class _Stack(threading.local):
    """Keeps alive what the host's stack refers to."""

    def __init__(self) -> None:
        self.frames: list[_Frame] = []


_names = _Names()
_stack = _Stack()


def _listed(items: Iterable[Any]) -> tuple[Any, ...]:
    return (items,) if isinstance(items, str) else tuple(items)


def _set(context: _native.PassContext, key: str, value: ConfigValue) -> None:
    if isinstance(value, bool):
        context.set_bool(key, value)
    elif isinstance(value, str):
        context.set_string(key, value)
    elif isinstance(value, numbers.Integral):
        context.set_int(key, int(value))
    elif isinstance(value, numbers.Real):
        context.set_float(key, float(value))
    else:
        raise make_error("invalid_usage", f"the config key '{key}' cannot be {value!r}")


class PassContext:
    """Settings for all that this thread compiles, extracts and tunes within the `with` block.

    It inherits from the contexts around it whatever it does not set.
    """

    def __init__(
        self,
        opt_level: int | None = None,
        *,
        required_passes: Iterable[str] = (),
        disabled_passes: Iterable[str] = (),
        instruments: Iterable[str | object] = (),
        config: Mapping[str, ConfigValue] | None = None,
    ) -> None:
        self._opt_level = opt_level
        self._required_passes = _listed(required_passes)
        self._disabled_passes = _listed(disabled_passes)
        self._instruments = _listed(instruments)
        self._config = dict(config or {})
        for instrument in self._instruments:
            has_hook = any(hasattr(instrument, hook) for hook in _HOOKS)
            if isinstance(instrument, type) or not (has_hook or isinstance(instrument, str)):
                raise make_error(
                    "invalid_usage",
                    f"{instrument!r} is neither a name nor an object with one of the methods "
                    + ", ".join(_HOOKS),
                )

    def __enter__(self) -> Self:
        frame = _Frame(self, _native.PassContext(session()), [])
        if self._opt_level is not None:
            frame.native.set_opt_level(self._opt_level)
        for name in self._required_passes:
            frame.native.require_pass(name)
        for name in self._disabled_passes:
            frame.native.disable_pass(name)
        for key, value in self._config.items():
            _set(frame.native, key, value)
        outer_objects = sum(len(outer.dispatchers) for outer in _stack.frames)
        for instrument in self._instruments:
            if isinstance(instrument, str):
                frame.native.add_instrument(instrument)
            else:
                frame.native.add_instrument(_names[outer_objects + len(frame.dispatchers)])
                frame.dispatchers.append(_dispatcher(instrument))
        frame.native.push(frame.dispatchers)
        _stack.frames.append(frame)
        return self

    def __exit__(self, *exception: object) -> None:
        if not _stack.frames or _stack.frames[-1].owner is not self:
            raise make_error("invalid_usage", "the context to leave is not this thread's innermost")
        frame = _stack.frames.pop()
        frame.native.pop()

    @staticmethod
    def current() -> dict[str, Any]:
        """Return what this thread's contexts add up to, as the host has it."""
        return dict(json.loads(session().context_json()))

    @staticmethod
    def is_default() -> bool:
        """Tell whether this thread is in no context."""
        return session().is_default_context()
