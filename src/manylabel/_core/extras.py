"""Importing optional dependencies."""

from importlib import import_module
from typing import Any

from manylabel._core.errors import MissingExtraError


def import_extra(module: str, *, extra: str, purpose: str) -> Any:
    """Import ``module``, or say which extra ``purpose`` (such as "Reading Excel") needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the {extra!r} extra. In manylabel's source folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
