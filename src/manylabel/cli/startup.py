"""Sparing `manylabel predict` the imports that it seldom needs.

scikit-learn imports these packages whatever it is used for, which takes as long as all the rest
of tagging a few rows. `importlib.util.LazyLoader` does not help: the ``import`` statement reads a
module's ``__spec__``, and that loads it.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each package, with what scikit-learn takes from it while being imported, only to call later.
# A package may import those above it.
_SLOW = {
    "numpy.f2py": [],
    "numpy.testing": [],
    "scipy.linalg": [],
    "scipy.sparse.linalg": ["cg", "LinearOperator"],
    "scipy.sparse.csgraph": ["laplacian"],
    "scipy.special": [],
    "scipy.stats": [],
}


class _Deferred(ModuleType):
    """Stands for a package, and loads it when anything in it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # As `inspect` and the import system ask of every module.
            raise AttributeError(name)
        if name in _SLOW[self.__name__]:
            return lambda *args, **options: getattr(_load(self.__name__), name)(*args, **options)
        return getattr(_load(self.__name__), name)


def _withdraw(name: str) -> None:
    if isinstance(sys.modules.get(name), _Deferred):
        parent, _, child = name.rpartition(".")
        del sys.modules[name], vars(sys.modules[parent])[child]


def _load(name: str) -> ModuleType:
    names = list(_SLOW)
    for needed in names[: names.index(name) + 1]:
        _withdraw(needed)
    return import_module(name)


def import_sklearn_lightly() -> None:
    """Import scikit-learn with stand-ins. Every later import gets the real packages."""
    if "scipy" in sys.modules:  # This process has other uses for it.
        return
    try:
        for name in _SLOW:
            parent, _, child = name.rpartition(".")
            package = import_module(parent)
            if name not in sys.modules:
                sys.modules[name] = vars(package)[child] = _Deferred(name)
        import_module("sklearn.base")
    finally:
        for name in _SLOW:
            _withdraw(name)
