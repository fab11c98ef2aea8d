"""Kernels for a kernel matrix: joining a chain's label to it, and summing its rows."""

import numpy as np

from manylabel._core.jit import kernel
from manylabel._core.types import Array


@kernel
def join_label(matrix: Array, of_row: Array, of_column: Array, gamma: float) -> None:
    """Add a 0/1 feature to an RBF kernel held as ``K - 1``: a factor where two rows disagree."""
    shift = np.float32(np.expm1(-gamma))
    for row in range(len(of_row)):
        cells, own = matrix[row], of_row[row]
        for column in range(len(of_column)):
            cell = cells[column]
            cells[column] = (
                cell + shift * (cell + np.float32(1)) if of_column[column] != own else cell
            )


@kernel
def add_rows(matrix: Array, rows: Array, factors: Array, total: Array) -> None:
    """``total += factors @ matrix[rows]``, in float64: at a large C the terms nearly cancel."""
    for term in range(len(rows)):
        cells, factor = matrix[rows[term]], factors[term]
        for column in range(len(total)):
            total[column] += factor * cells[column]
