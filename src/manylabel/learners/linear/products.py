"""Products of X with a block of problems. Nearly all of a linear fit's time is spent here.

One value of X is one broadcast and one vector multiply-add, which serves all 16 problems.
Indices are unsigned, which spares Numba's test for a negative one.
"""

from numba import uint64

from manylabel._core.jit import kernel
from manylabel._core.types import Array
from manylabel.learners.lanes import LANES, any_nonzero, load, prefetch, splat, store

# Wide weights outgrow the cache. Asking for them this many cells early is over twice as fast.
_AHEAD = 48


@kernel
def multiply_sparse(
    starts: Array, columns: Array, values: Array, weights: Array, out: Array, add: bool
) -> None:
    """``out = X @ weights``, or ``out +=``. The width is any multiple of LANES."""
    n_blocks, one = uint64(weights.shape[1] // LANES), uint64(1)
    for block in range(n_blocks):  # Outermost, so that one block's weights stay in the cache.
        for row in range(uint64(len(out))):
            # Two sums, so that a multiply-add need not wait for the one before.
            even = load(out, row * n_blocks + block) if add else splat(0)
            odd = splat(0)
            cell, end = starts[row], starts[row + one]
            ahead = min(uint64(_AHEAD), uint64(len(columns)) - end)
            while cell + one < end:
                prefetch(weights, columns[cell + ahead] * n_blocks + block)
                prefetch(weights, columns[cell + ahead + one] * n_blocks + block)
                even += load(weights, columns[cell] * n_blocks + block) * values[cell]
                odd += load(weights, columns[cell + one] * n_blocks + block) * values[cell + one]
                cell += one + one
            if cell < end:
                even += load(weights, columns[cell] * n_blocks + block) * values[cell]
            store(out, row * n_blocks + block, even + odd)


@kernel
def add_transposed_sparse(
    starts: Array, columns: Array, values: Array, by_row: Array, out: Array
) -> None:
    """``out += X.T @ by_row``."""
    for row in range(len(by_row)):
        factor = load(by_row, row)
        if any_nonzero(factor):  # The squared hinge leaves many rows without a loss.
            ahead = min(uint64(_AHEAD), uint64(len(columns)) - starts[row + 1])
            for cell in range(starts[row], starts[row + 1]):
                prefetch(out, columns[cell + ahead])
                store(out, columns[cell], load(out, columns[cell]) + factor * values[cell])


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


@kernel
def multiply_dense(X: Array, weights: Array, out: Array) -> None:
    """``out = X @ weights``. Four rows share each load of the weights."""
    n_blocks, last = weights.shape[1] // LANES, len(X) - 1
    for block in range(n_blocks):
        for top in range(0, len(X), 4):
            # Past the end, the last row is merely computed again.
            rows = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
            first, second, third, fourth = X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
            sum1 = sum2 = sum3 = sum4 = splat(0)
            for column in range(X.shape[1]):
                weight = load(weights, column * n_blocks + block)
                sum1 += weight * first[column]
                sum2 += weight * second[column]
                sum3 += weight * third[column]
                sum4 += weight * fourth[column]
            store(out, rows[0] * n_blocks + block, sum1)
            store(out, rows[1] * n_blocks + block, sum2)
            store(out, rows[2] * n_blocks + block, sum3)
            store(out, rows[3] * n_blocks + block, sum4)


@kernel
def add_transposed_dense(X: Array, by_row: Array, out: Array) -> None:
    """``out += X.T @ by_row``. Four rows share each load and store of the sums."""
    whole = len(X) - len(X) % 4
    for top in range(0, whole, 4):
        first, second, third, fourth = X[top], X[top + 1], X[top + 2], X[top + 3]
        factor1, factor2 = load(by_row, top), load(by_row, top + 1)
        factor3, factor4 = load(by_row, top + 2), load(by_row, top + 3)
        for column in range(X.shape[1]):
            total = load(out, column) + factor1 * first[column] + factor2 * second[column]
            store(out, column, total + factor3 * third[column] + factor4 * fourth[column])
    for row in range(whole, len(X)):
        for column in range(X.shape[1]):
            store(out, column, load(out, column) + load(by_row, row) * X[row, column])
