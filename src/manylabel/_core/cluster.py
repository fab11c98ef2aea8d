"""Running tasks on a Dask cluster. All scheduling and retrying is Dask's own."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import joblib

from manylabel._core.errors import InputError, ManylabelError
from manylabel._core.extras import import_extra

CONNECT_SECONDS = 3
WORKER_SECONDS = 30


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Send the tasks started in this block to the Dask scheduler at ``address``, if any."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", extra="dask", purpose="Using a scheduler")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Check the address, and that `dask scheduler` is running there."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        yield


def active_client() -> Any:
    """The client behind ``joblib.parallel_config(backend="dask")``, or None outside that."""
    backend, _ = joblib.parallel.get_active_backend()
    return backend.client if type(backend).__name__ == "DaskDistributedBackend" else None


class _Parcel:
    """Keeps Dask from looking inside a value, where it would take a tuple for a task."""

    def __init__(self, content: Any) -> None:
        self.content = content


def run_on_cluster(
    client: Any, function: Callable[..., Any], shared: Any, tasks: Sequence[Any], *, ordered: bool
) -> Iterator[Any]:
    """Yield ``function(shared, task)`` for each task."""
    import distributed

    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError("The Dask cluster has no workers. Start one with `dask worker`.") from None
    # joblib would place it on one worker, and lose it with that worker.
    (everywhere,) = client.scatter([_Parcel(shared)], broadcast=True, hash=False)
    parcels = [_Parcel((function, task)) for task in tasks]
    futures = client.map(_run, parcels, shared=everywhere, pure=False)
    try:
        for future in futures if ordered else distributed.as_completed(futures):
            yield future.result()
            future.release()
    except (CancelledError, distributed.KilledWorker) as error:
        raise ManylabelError(f"The Dask cluster lost the work: {error}") from None
    finally:
        for future in [*futures, everywhere]:
            future.release()


def _run(parcel: _Parcel, shared: _Parcel) -> Any:
    function, task = parcel.content
    return function(shared.content, task)
