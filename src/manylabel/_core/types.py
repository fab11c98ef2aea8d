"""Type aliases."""

from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:  # The command line imports this module for `--help`, which should not wait for NumPy.
    Array = Any

FilePath: TypeAlias = str | PathLike[str]

# SciPy and pandas ship no types, so these aliases serve the reader rather than the checker.
Sparse: TypeAlias = Any
Frame: TypeAlias = Any
Matrix: TypeAlias = Any  # An array, a sparse matrix or a frame.
Seed: TypeAlias = Any  # None, an int, a Generator or a RandomState.
