"""Digests of estimators and data that change whenever a result could.

A digest covers values and code. An installed library counts by its version; manylabel by its
source; and the user's own classes and functions by their byte code and all that it refers to.
"""

import hashlib
import secrets
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

_PACKAGE = Path(__file__).parent.parent
_PRESENTATION = ("cli", "report")  # No result depends on these folders.
_LIBRARIES = ("numpy", "scipy", "scikit-learn")
# What Python and scikit-learn add to a class by themselves, or as it is used.
_BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl")


def fingerprint(*values: Any) -> str:
    """A digest of ``values``. One that cannot be inspected gets a digest that never recurs."""
    digest = hashlib.sha256()
    try:
        for piece in _pieces(values, []):
            digest.update(len(piece).to_bytes(8) + piece)
    except Exception:
        return secrets.token_hex(32)
    return digest.hexdigest()


@cache
def software_fingerprint() -> str:
    """A digest of manylabel's source and of the versions of the libraries that it computes with."""
    files = sorted(path.relative_to(_PACKAGE) for path in _PACKAGE.rglob("*.py"))
    return fingerprint(
        [(_PACKAGE / file).read_bytes() for file in files if file.parts[0] not in _PRESENTATION],
        [version(library) for library in _LIBRARIES],
    )


def _pieces(value: Any, ancestors: list[int]) -> Iterator[bytes]:
    yield type(value).__qualname__.encode()
    if isinstance(value, bytes):
        yield value
    elif value is None or isinstance(value, str | int | float | complex):
        yield ascii(value).encode()
    elif id(value) in ancestors:
        yield str(ancestors.index(id(value))).encode()
    else:
        parts = _parts(value)
        yield str(len(parts)).encode()
        for part in parts:
            yield from _pieces(part, [*ancestors, id(value)])


def _parts(value: Any) -> list[Any]:
    """The simpler values that ``value`` is made of."""
    if type(value) in (list, tuple):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, np.ndarray):
        cells = value.tolist() if value.dtype.kind in "OT" else _digest_of_cells(value)
        return [str(value.dtype), value.shape, cells]
    if sparse.issparse(value):
        rows = value.tocsr()
        return [rows.shape, rows.data, rows.indices, rows.indptr]
    if isinstance(value, pd.DataFrame):
        cells = pd.util.hash_pandas_object(value, index=False).to_numpy()
        return [list(map(str, value.columns)), list(map(repr, value.dtypes)), cells]
    if isinstance(value, ModuleType | type | FunctionType | CodeType):
        return _code_parts(value)
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    recipe = value.__reduce__() if isinstance(value, np.ufunc) else value.__reduce_ex__(4)
    if isinstance(recipe, str):  # A global name, perhaps that of a decorated function.
        return [recipe, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _digest_of_cells(array: Any) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()


def _code_parts(code: ModuleType | type | FunctionType | CodeType) -> list[Any]:
    if isinstance(code, CodeType):
        return [code.co_code, code.co_consts, code.co_names]
    if isinstance(code, ModuleType):
        release = _release(code.__name__)
        return [code.__name__, release or Path(str(code.__file__)).read_bytes()]
    name, release = f"{code.__module__}.{code.__qualname__}", _release(code.__module__)
    if isinstance(code, type):
        members = {key: member for key, member in vars(code).items() if key not in _BOOKKEEPING}
        return [name, release] if release else [name, code.__bases__, members]
    captured = [code.__defaults__, [cell.cell_contents for cell in code.__closure__ or ()]]
    if release:  # Only a function made on the fly can hold a value of the user's.
        return [name, release, captured if "<locals>" in name else None]
    used = {key: code.__globals__[key] for key in _names(code.__code__) if key in code.__globals__}
    return [name, code.__code__, code.__kwdefaults__, captured, used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _release(module_name: str | None) -> str | None:
    """What identifies a library's code, or None if the module is the user's own."""
    package = (module_name or "").partition(".")[0]
    if package == "manylabel":
        return software_fingerprint()
    if package in sys.stdlib_module_names:
        return sys.version
    module = sys.modules.get(package)
    file = Path(getattr(module, "__file__", None) or "")
    if not {"site-packages", "dist-packages"} & set(file.parts):
        return None
    return f"{getattr(module, '__version__', '')} {hashlib.sha256(file.read_bytes()).hexdigest()}"
