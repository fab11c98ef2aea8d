"""Connecting to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from manylabel._core.errors import InputError
from manylabel._core.extras import import_extra

CONNECT_SECONDS = 4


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
