"""Timing work without the compiling that a first call sets off."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numba.core import event


@dataclass
class Elapsed:
    """The wait, and the processor time of the whole process."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0


@contextmanager
def stopwatch() -> Iterator[Elapsed]:
    """Yield times that are filled in when the block ends. They stand still while Numba compiles."""
    elapsed = Elapsed()

    def switch(stopping: bool) -> None:
        sign = 1 if stopping else -1
        elapsed.seconds += sign * time.perf_counter()
        elapsed.cpu_seconds += sign * time.process_time()

    switch(False)
    with watch_compiling(switch):
        yield elapsed
    switch(True)


@contextmanager
def watch_compiling(notify: Callable[[bool], None]) -> Iterator[None]:
    """Call ``notify(True)`` when Numba starts to compile or load a kernel, and False after."""
    with event.install_listener("numba:compiler_lock", _OutermostListener(notify)):
        yield


class _OutermostListener(event.Listener):  # type: ignore[misc]
    def __init__(self, notify: Callable[[bool], None]) -> None:
        self._notify, self._depth, self._lock = notify, 0, threading.Lock()

    def on_start(self, started: Any) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._notify(True)

    def on_end(self, ended: Any) -> None:
        with self._lock:
            if self._depth == 1:
                self._notify(False)
            self._depth = max(0, self._depth - 1)  # Another thread may have begun before us.
