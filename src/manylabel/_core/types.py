"""Type aliases."""

from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | PathLike[str]

# SciPy and pandas ship no types, so these aliases serve the reader rather than the checker.
Sparse: TypeAlias = Any
Frame: TypeAlias = Any
Matrix: TypeAlias = Any  # An array, a sparse matrix or a frame.
Seed: TypeAlias = Any  # None, an int, a Generator or a RandomState.
