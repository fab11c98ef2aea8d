"""Multi-label classification: give each text or record its set of tags.

The public names are listed in ``__init__.pyi``. Each loads on first use, so importing the package
loads neither scikit-learn nor Numba.
"""

from importlib import import_module

from manylabel._core.exports import MODULE_OF as _MODULE_OF

__version__ = "1.0.0"
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name == "metrics":
        return import_module("manylabel.metrics")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'manylabel' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "metrics", "__version__"]
