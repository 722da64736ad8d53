"""A session's profile, in the form of ONNX Runtime's: Chrome's trace events."""

import json
import os
import threading
import time
from pathlib import Path
from typing import Any

from graft._model import KernelEvent


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._origin_ns = time.monotonic_ns()
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
        self._path = f"{prefix}_{stamp}_{self.start_ns // 10**6 % 1000:03}.json"
        self._events: list[dict[str, Any]] = []

    def add(
        self, category: str, name: str, start_ns: int, duration_ns: int, **args: object
    ) -> None:
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        times = {"ts": (start_ns - self._origin_ns) // 1000, "dur": duration_ns // 1000}
        self._events.append(
            {"cat": category, "name": name, "ph": "X", "args": args} | place | times
        )

    def add_span(self, name: str, start_ns: int, kernels: list[KernelEvent]) -> None:
        """Note what has ended just now. Kernels are put in a row, as clocks differ by device."""
        self.add("Session", name, start_ns, time.monotonic_ns() - start_ns)
        for backend, kernel, sources, duration_ns in kernels:
            title = f"{sources or kernel}_kernel_time"
            self.add("Node", title, start_ns, duration_ns, op_name=kernel, provider=backend)
            start_ns += duration_ns

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events), "utf-8")
        return self._path
