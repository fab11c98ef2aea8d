"""Calling a function in a child process, which can be timed, stopped, or left to crash.

A thread cannot be stopped, and threads would share their warnings and their processor clock.
Children are plain subprocesses, because a Dask worker may not start `multiprocessing` ones. Each
ends as soon as its input pipe closes, so none outlives its parent, however that dies.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

import joblib

Result = TypeVar("Result")

IDLE_SECONDS = 5.0  # How long a child waits for more work, to save its successor's imports.

_START = "import sys; sys.path[:] = sys.argv[1:]; import manylabel.study.isolation as m; m.serve()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_RUNNING, _PAUSED, _RETURNED, _RAISED, _CLOSED = range(5)


class ChildError(Exception):
    """The call raised, or its process died."""


class ChildTimeoutError(ChildError):
    """The call passed its time limit, and was stopped."""


class _Child:
    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.idle_timer: threading.Timer | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for the parent, which then stops its children.
        )
        self._replies: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def call(self, request: bytes, timeout: float | None) -> Any:
        with suppress(OSError, ValueError):  # If it has died, `_listen` says so.
            _send(self._process.stdin, request)
        state, spent = _PAUSED, 0.0
        while state in (_RUNNING, _PAUSED):
            since, running = time.monotonic(), state == _RUNNING
            try:
                state, value = self._replies.get(
                    timeout=max(0, timeout - spent) if running and timeout else None
                )
            except queue.Empty:
                raise ChildTimeoutError(f"It was stopped after {timeout:g} seconds.") from None
            spent += running * (time.monotonic() - since)
        if state == _CLOSED:
            status = self._process.wait()
            hint = ", as happens when memory runs out" if status == -9 else ""
            raise ChildError(f"Its process died with status {status}{hint}.")
        if state == _RAISED:
            raise ChildError(value)
        return value

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))
        self._replies.put((_CLOSED, None))


_lock = threading.Lock()
_children: list[_Child] = []
_finished_owners: set[str] = set()


def call_in_child(
    function: Callable[..., Result], *arguments: Any, owner: str, timeout: float | None = None
) -> Result:
    """``function(*arguments)``, on one thread of a child that is kept for ``owner``'s next call.

    The child's start-up and any compiling do not count toward ``timeout``.
    """
    try:
        # Wrapped, so that classes defined in a script or a notebook travel too.
        request = pickle.dumps(
            joblib.wrap_non_picklable_objects((function, arguments), keep_wrapper=False)
        )
    except Exception as error:
        raise ChildError(f"It cannot be sent to another process: {error}") from None
    child = _borrow(owner)
    try:
        result: Result = child.call(request, timeout)
    except BaseException:
        _retire(child)
        raise
    with _lock:
        child.idle_timer = threading.Timer(IDLE_SECONDS, _retire_if_idle, [child])
        child.idle_timer.daemon = True
        child.idle_timer.start()
    return result


def stop_children(owner: str) -> None:
    """Kill the children of ``owner`` in this process, busy or not, and let it start no more."""
    with _lock:
        _finished_owners.add(owner)
        theirs = [child for child in _children if child.owner == owner]
    for child in theirs:
        _retire(child)


def _borrow(owner: str) -> _Child:
    with _lock:
        if owner in _finished_owners:
            raise ChildError("The comparison was interrupted.")
        for child in _children:
            if child.owner == owner and child.idle_timer:
                child.idle_timer.cancel()
                child.idle_timer = None
                return child
        _children.append(_Child(owner))
        return _children[-1]


def _retire(child: _Child) -> None:
    with _lock:
        if child in _children:
            _children.remove(child)
        if child.idle_timer:
            child.idle_timer.cancel()
    child.kill()


def _retire_if_idle(child: _Child) -> None:
    with _lock:
        if child.idle_timer is not threading.current_thread():  # It was borrowed just in time.
            return
        child.idle_timer = None
    _retire(child)


def _send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def serve() -> None:
    """A child's life: answer calls until the parent closes the pipe."""
    # The pipes move out of the way of anything that an estimator reads or prints.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(incoming))
        finally:
            os._exit(0)

    def reply(state: int, value: object = None) -> None:
        try:
            _send(outgoing, (state, value))
        except BrokenPipeError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    from manylabel.study.timing import watch_compiling  # Slow to import, so `listen` starts first.

    while True:
        try:
            function, arguments = pickle.loads(requests.get())
            reply(_RUNNING)
            with watch_compiling(lambda compiling: reply(_PAUSED if compiling else _RUNNING)):
                result = function(*arguments)
            reply(_RETURNED, result)
        except Exception as error:
            reply(_RAISED, f"{type(error).__name__}: {error}")
