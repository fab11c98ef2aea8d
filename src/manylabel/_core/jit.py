"""The one way that manylabel compiles a function."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from manylabel._core.progress import announce_compiling

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Kernels release the GIL and run under a thread pool: `prange` would break forked children.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile ``function`` on its first call, and keep the result on disk for later runs.

    Kernels check no bounds, and compile again for each new dtype or layout: callers validate
    and normalise first. The disk cache notices edits to the kernel's own file only.
    """
    compiled = numba.njit(function, **_OPTIONS)
    # Numba tries the package's folder, then the user's cache folder, and raises if both refuse.
    with suppress(RuntimeError):
        compiled._cache = _ForgivingCache(function)
    return cast(Callable[Arguments, Result], compiled)


def helper(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile a function that only kernels call. With no Python entry, it compiles sooner."""
    compiled = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Callable[Arguments, Result], compiled)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, where a damaged file or a full disk only means compiling again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        # Numba reports users' own functions too, and one made by `exec` has no module.
        if (started.data["dispatcher"].py_func.__module__ or "").startswith("manylabel."):
            announce_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
