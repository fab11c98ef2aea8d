"""Work on a kernel matrix: joining a chain's label to it, and summing its rows."""

import numpy as np

from manylabel._core.jit import kernel
from manylabel._core.types import Array


def join_label(matrix: Array, of_row: Array, of_column: Array, gamma: float) -> None:
    """Add a 0/1 feature to an RBF kernel held as ``K - 1``: a factor where two rows disagree."""
    shifts = np.array([of_column, ~of_column], np.float32) * np.float32(np.expm1(-gamma))
    _shift_rows(matrix, of_row, shifts)


@kernel
def _shift_rows(matrix: Array, of_row: Array, shifts: Array) -> None:
    for row in range(len(of_row)):
        cells, shift = matrix[row], shifts[1 if of_row[row] else 0]
        for column in range(len(shift)):
            cells[column] += shift[column] * (cells[column] + np.float32(1))


@kernel
def add_rows(matrix: Array, rows: Array, factors: Array, total: Array) -> None:
    """``total += factors @ matrix[rows]``, in float64: at a large C the terms nearly cancel."""
    for term in range(0, len(rows) - 1, 2):  # Two rows share each load and store of the total.
        first, second = matrix[rows[term]], matrix[rows[term + 1]]
        factor1, factor2 = factors[term], factors[term + 1]
        for column in range(len(total)):
            total[column] += factor1 * first[column] + factor2 * second[column]
    if len(rows) % 2:
        first, factor1 = matrix[rows[-1]], factors[-1]
        for column in range(len(total)):
            total[column] += factor1 * first[column]
