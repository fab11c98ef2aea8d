"""Products of X with a block of problems. Most of a linear fit's time is spent here.

One value of X is one broadcast and one vector multiply-add, which serves all 16 problems.
Indices are unsigned, which spares Numba's test for a negative one. A sparse X whose values are all
1 may pass None for them, which saves a third of the loads.
"""

from numba import uint64

from manylabel._core.jit import helper, kernel
from manylabel._core.types import Array
from manylabel.learners.alignment import LANES
from manylabel.learners.lanes import Lanes, any_nonzero, load, prefetch, splat, store

# The weights of more columns than this outgrow the cache. Asking for them so many cells early is
# up to twice as fast. For fewer columns, it is a third slower.
CACHED_COLUMNS, _AHEAD = 2**13, 48
# Dense rows are taken so many at a time: the most whose sums fit the 16 registers of AVX2.
_ROWS = 6


@helper
def _times(vector: Lanes, values: Array | None, cell: int) -> Lanes:
    if values is None:
        return vector
    return vector * values[cell]


@kernel
def multiply_sparse(
    starts: Array, places: Array, values: Array | None, weights: Array, out: Array, add: bool
) -> None:
    """``out = X @ weights``, or ``out +=``. The width is any multiple of LANES.

    ``places`` are the cells' columns times the number of blocks. Multiplying here costs a fifth.
    """
    n_blocks, is_wide = uint64(weights.shape[1] // LANES), weights.size > CACHED_COLUMNS * LANES
    one, two, three, four = uint64(1), uint64(2), uint64(3), uint64(4)
    for block in range(n_blocks):  # Outermost, so that one block's weights stay in the cache.
        own = weights.reshape(-1)[block * uint64(LANES) :]
        for row in range(uint64(len(out))):
            # Four sums, so that a multiply-add need not wait for the one before.
            sum1 = load(out, row * n_blocks + block) if add else splat(0)
            sum2 = sum3 = sum4 = splat(0)
            cell, end = starts[row], starts[row + one]
            ahead = min(uint64(_AHEAD), uint64(len(places)) - end)
            while cell + three < end:
                if is_wide:
                    for offset in range(four):
                        prefetch(own, places[cell + ahead + offset])
                sum1 += _times(load(own, places[cell]), values, cell)
                sum2 += _times(load(own, places[cell + one]), values, cell + one)
                sum3 += _times(load(own, places[cell + two]), values, cell + two)
                sum4 += _times(load(own, places[cell + three]), values, cell + three)
                cell += four
            for rest in range(cell, end):
                prefetch(own, places[rest + ahead])
                sum1 += _times(load(own, places[rest]), values, rest)
            store(out, row * n_blocks + block, (sum1 + sum2) + (sum3 + sum4))


@kernel
def add_transposed_sparse(
    starts: Array, columns: Array, values: Array | None, by_row: Array, out: Array
) -> None:
    """``out += X.T @ by_row``."""
    for row in range(uint64(len(by_row))):
        factor, end = load(by_row, row), starts[row + uint64(1)]
        if any_nonzero(factor):  # The squared hinge leaves many rows without a loss.
            ahead = min(uint64(_AHEAD), uint64(len(columns)) - end)
            for cell in range(starts[row], end):
                if len(out) > CACHED_COLUMNS:
                    prefetch(out, columns[cell + ahead])
                store(out, columns[cell], load(out, columns[cell]) + _times(factor, values, cell))


@kernel
def multiply_pruned(
    starts: Array,
    columns: Array,
    values: Array,
    weight_starts: Array,
    problems: Array,
    weights: Array,
    out: Array,
) -> None:
    """``out = X @ weights`` for sparse weights. SciPy takes two passes, for a sparse result."""
    for row in range(len(out)):
        scores = out[row]
        for problem in range(len(scores)):
            scores[problem] = 0
        for cell in range(starts[row], starts[row + 1]):
            column, value = columns[cell], values[cell]
            for kept in range(weight_starts[column], weight_starts[column + 1]):
                scores[problems[kept]] += value * weights[kept]


@helper
def _prefetch_next_rows(X: Array, top: int, column: int) -> None:
    """Over the columns, this asks for all of the rows that follow those from ``top`` on."""
    prefetch(X, uint64((top + _ROWS) * X.shape[1] + _ROWS * column) // uint64(LANES))


@kernel
def multiply_dense(X: Array, weights: Array, out: Array) -> None:
    """``out = X @ weights``. Six rows share each load of the weights."""
    n_blocks, last = weights.shape[1] // LANES, len(X) - 1
    for block in range(n_blocks):
        for top in range(0, len(X), _ROWS):
            # Past the end, the last row is merely computed again.
            x1, x2, x3 = X[top], X[min(top + 1, last)], X[min(top + 2, last)]
            x4, x5, x6 = X[min(top + 3, last)], X[min(top + 4, last)], X[min(top + 5, last)]
            sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = splat(0)
            for column in range(X.shape[1]):
                _prefetch_next_rows(X, top, column)
                weight = load(weights, column * n_blocks + block)
                sum1 += weight * x1[column]
                sum2 += weight * x2[column]
                sum3 += weight * x3[column]
                sum4 += weight * x4[column]
                sum5 += weight * x5[column]
                sum6 += weight * x6[column]
            for offset, total in enumerate((sum1, sum2, sum3, sum4, sum5, sum6)):
                store(out, min(top + offset, last) * n_blocks + block, total)


@kernel
def add_transposed_dense(X: Array, by_row: Array, out: Array) -> None:
    """``out += X.T @ by_row``. Six rows share each load and store of the sums."""
    whole = len(X) - len(X) % _ROWS
    for top in range(0, whole, _ROWS):
        x1, x2, x3, x4, x5, x6 = X[top], X[top + 1], X[top + 2], X[top + 3], X[top + 4], X[top + 5]
        f1, f2, f3 = load(by_row, top), load(by_row, top + 1), load(by_row, top + 2)
        f4, f5, f6 = load(by_row, top + 3), load(by_row, top + 4), load(by_row, top + 5)
        for column in range(X.shape[1]):
            _prefetch_next_rows(X, top, column)
            total = load(out, column) + f1 * x1[column] + f2 * x2[column] + f3 * x3[column]
            store(out, column, total + f4 * x4[column] + f5 * x5[column] + f6 * x6[column])
    for row in range(whole, len(X)):
        for column in range(X.shape[1]):
            store(out, column, load(out, column) + load(by_row, row) * X[row, column])
