"""Sequential minimal optimisation, vectorised over the rows.

It maximises ``y . a - a K a / 2`` with ``sum(a) = 0`` and each ``a`` between 0 and its signed
cost. Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005).
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse

from manylabel._core.jit import helper, kernel
from manylabel._core.types import Array, Sparse
from manylabel.learners.alignment import LANES, aligned_empty, aligned_zeros, padded_width
from manylabel.learners.kernel.gram import Gram
from manylabel.learners.kernel.links import add_rows
from manylabel.learners.lanes import (
    Lanes,
    if_greater,
    lane_numbers,
    largest,
    load,
    maximum,
    splat,
    store,
)

_CONVERGED, _PAUSED = -1, -2  # Any other outcome is a row that the cache must load.
_BARRED = 1e30
_CELLS_PER_CALL = 2**28  # About a tenth of a second, after which Ctrl-C gets its turn.
_MAX_STEPS = 10**7
# How often float32 may report convergence that the float64 margins deny, before we give up.
_MAX_REFINEMENTS = 20


def solve_path(
    gram: Gram, signed_weights: Array, path: Sequence[tuple[float, float]]
) -> Iterator[tuple[Array, float, bool]]:
    """Yield coefficients, intercept and convergence for each ``(C, tolerance)``, as C rises.

    The coefficients change in place from one to the next.
    """
    n_rows = len(signed_weights)
    gradient, diagonal, up_bar, down_bar = aligned_zeros(4, gram.matrix.shape[1])
    diagonal[:n_rows], up_bar[n_rows:], down_bar[n_rows:] = gram.diagonal, _BARRED, _BARRED
    coefficients, fitted, steps = np.zeros(n_rows), np.zeros(n_rows), np.zeros(1, np.int64)
    costs, last_C = np.zeros(n_rows), path[0][0]
    state = coefficients, costs, gradient, diagonal, up_bar, down_bar, steps
    for C, tolerance in path:
        _raise_costs(signed_weights, C, C / last_C, costs, coefficients, fitted)
        steps[0], refinements, last_C = 0, 0, C
        while True:  # Every round starts from float64 margins, so rounding cannot build up.
            intercept, violation = _restart(fitted, coefficients, costs, gradient, up_bar, down_bar)
            if violation < tolerance or steps[0] >= _MAX_STEPS or refinements > _MAX_REFINEMENTS:
                break
            pause_at = steps[0] + max(_CELLS_PER_CALL // n_rows, n_rows)
            while True:
                outcome = _iterate(gram.matrix, gram.slot_of_row, state, pause_at, 0.9 * tolerance)
                if outcome in (_CONVERGED, _PAUSED):
                    break
                gram.load(outcome)
            refinements += outcome == _CONVERGED
            fitted = gram.times(coefficients)
        yield coefficients, intercept, violation < tolerance


def solve_small(
    matrix: Array,
    signed_weights: Sparse,
    path: Sequence[tuple[float, float]],
    prepare: Callable[[int], None] | None = None,
) -> list[tuple[Sparse, Array, Array]]:
    """Many problems, each on the few rows of a whole kernel that its row of weights lists.

    They are solved in a compiled loop, since Python would take longer than SMO does. With
    ``prepare``, which may change ``matrix``, each problem waits for a call of it with its number.
    Returns their coefficients, their intercepts and whether each converged, at each point.
    """
    starts, rows = signed_weights.indptr.astype(np.int64), signed_weights.indices.astype(np.int64)
    n_problems, width = len(starts) - 1, padded_width(int(np.diff(starts).max()))
    problems = matrix, starts, rows, signed_weights.data, np.array(path, np.float64), _MAX_STEPS
    values, intercepts = np.zeros((len(path), len(rows))), np.zeros((len(path), n_problems))
    converged, scratch = np.zeros(intercepts.shape, bool), aligned_empty((width + 4) * width)
    step = n_problems if prepare is None else 1
    for first in range(0, n_problems, step):
        if prepare is not None:
            prepare(first)
        _solve_each(*problems, first, first + step, scratch, values, intercepts, converged)
    solved = []
    for place, of_place in enumerate(values):
        support = np.flatnonzero(of_place)
        cells = of_place[support], rows[support], np.searchsorted(support, starts)
        coefficients = sparse.csr_array(cells, shape=signed_weights.shape)
        solved.append((coefficients, intercepts[place], converged[place]))
    return solved


@kernel
def _solve_each(
    whole: Array,
    starts: Array,
    all_rows: Array,
    all_weights: Array,
    path: Array,
    max_steps: int,
    first_problem: int,
    end_problem: int,
    scratch: Array,
    values: Array,
    intercepts: Array,
    converged: Array,
) -> None:
    """`solve_path` for each problem. One on some rows copies those of them that SMO asks for."""
    for problem in range(first_problem, end_problem):
        first, end = starts[problem], starts[problem + 1]
        rows, weights, n_rows = all_rows[first:end], all_weights[first:end], end - first
        width = -(-n_rows // LANES) * LANES
        gradient, diagonal = scratch[:width], scratch[width : 2 * width]
        up_bar, down_bar = scratch[2 * width : 3 * width], scratch[3 * width : 4 * width]
        matrix = scratch[4 * width : (4 + n_rows) * width].reshape(n_rows, width)
        for cell in range(5 * width):  # SMO reads the first slot before any row is in it.
            scratch[cell] = 0
        for row in range(n_rows, width):
            up_bar[row] = down_bar[row] = _BARRED
        slot_of_row, n_slots = np.full(n_rows, -1), 0
        for row in range(n_rows):
            diagonal[row] = whole[rows[row], rows[row]]
            if n_rows == len(whole):
                matrix, slot_of_row[row] = whole, row
        coefficients, costs, fitted = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows)
        steps = np.zeros(1, np.int64)
        state = coefficients, costs, gradient, diagonal, up_bar, down_bar, steps
        for place in range(len(path)):
            C, tolerance, steps[0] = path[place, 0], path[place, 1], 0
            _raise_costs(weights, C, C / path[max(place - 1, 0), 0], costs, coefficients, fitted)
            for refinement in range(_MAX_REFINEMENTS + 1):
                intercept, gap = _restart(fitted, coefficients, costs, gradient, up_bar, down_bar)
                if gap < tolerance or steps[0] >= max_steps or refinement == _MAX_REFINEMENTS:
                    break
                while True:
                    wanted = _iterate(matrix, slot_of_row, state, max_steps, 0.9 * tolerance)
                    if wanted < 0:
                        break
                    for column in range(width):
                        inside = column < n_rows
                        matrix[n_slots, column] = whole[rows[wanted], rows[column]] if inside else 0
                    slot_of_row[wanted] = n_slots
                    n_slots += 1
                fitted = _times(matrix, slot_of_row, coefficients)
            for row in range(n_rows):
                values[place, first + row] = coefficients[row]
            intercepts[place, problem], converged[place, problem] = intercept, gap < tolerance


@helper
def _times(matrix: Array, slot_of_row: Array, coefficients: Array) -> Array:
    """`Gram.times`, where every support row is in its slot."""
    n_rows, n_terms = len(coefficients), 0
    slots, factors, total = np.empty(n_rows, np.int64), np.empty(n_rows), np.zeros(n_rows)
    for row in range(n_rows):
        slots[n_terms], factors[n_terms] = slot_of_row[row], coefficients[row]
        n_terms += coefficients[row] != 0
    add_rows(matrix, slots[:n_terms], factors[:n_terms], total)
    return total


@kernel
def _raise_costs(
    signed_weights: Array, C: float, ratio: float, costs: Array, coefficients: Array, fitted: Array
) -> None:
    """Go to the next C. If most support vectors are at their bound, scale the solution with it."""
    balance = 0
    for row in range(len(costs)):
        if coefficients[row] != 0:
            balance += 1 if coefficients[row] == costs[row] else -1
    for row in range(len(costs)):
        cost = C * signed_weights[row]
        if balance > 0:
            at_bound = coefficients[row] == costs[row]
            coefficients[row] = cost if at_bound else ratio * coefficients[row]
            fitted[row] *= ratio
        costs[row] = cost


@helper
def _set_bars(row: int, coefficients: Array, costs: Array, up_bar: Array, down_bar: Array) -> None:
    """A bar is added to a gradient in place of a branch, where a coefficient cannot move."""
    up_bar[row] = 0.0 if coefficients[row] < max(costs[row], 0.0) else _BARRED
    down_bar[row] = 0.0 if coefficients[row] > min(costs[row], 0.0) else _BARRED


@kernel
def _restart(
    fitted: Array,
    coefficients: Array,
    costs: Array,
    gradient: Array,
    up_bar: Array,
    down_bar: Array,
) -> tuple[float, float]:
    """Set the float32 state. Return the intercept, and how far optimality is violated."""
    highest, lowest, free_sum, n_free = -np.inf, np.inf, 0.0, 0
    for row in range(len(fitted)):
        _set_bars(row, coefficients, costs, up_bar, down_bar)
        exact = np.sign(costs[row]) - fitted[row]
        highest = max(highest, exact - up_bar[row])
        lowest = min(lowest, exact + down_bar[row])
        if up_bar[row] == down_bar[row] == 0:
            free_sum += exact
            n_free += 1
    intercept = free_sum / n_free if n_free else (highest + lowest) / 2
    for row in range(len(fitted)):  # Less the intercept, it is near 0, where float32 is finest.
        gradient[row] = np.sign(costs[row]) - fitted[row] - intercept
    return intercept, highest - lowest


@helper
def _position_of_largest(values: Lanes, positions: Lanes) -> int:
    return int(largest(if_greater(largest(values), values, -1, positions)))


@kernel
def _iterate(
    matrix: Array,
    slot_of_row: Array,
    state: tuple[Array, ...],
    pause_at: int,
    tolerance: float,
) -> int:
    """Move weight from one row to another, until converged, paused or short of a kernel row."""
    coefficients, costs, gradient, diagonal, up_bar, down_bar, steps = state
    n_vectors = len(gradient) // LANES
    up_start = down_start = 0
    moved = 0.0
    while True:
        # Apply the last step to the gradient, and find the row that most wants to rise.
        highest = least_negated = splat(-_BARRED)
        where = position = lane_numbers()
        for vector in range(n_vectors):
            difference = load(matrix, up_start + vector) - load(matrix, down_start + vector)
            slope = load(gradient, vector) - moved * difference
            store(gradient, vector, slope)
            rising = slope - load(up_bar, vector)
            where = if_greater(rising, highest, position, where)
            highest = maximum(rising, highest)
            least_negated = maximum(0 - slope - load(down_bar, vector), least_negated)
            position += LANES
        top = largest(highest)
        if not top + largest(least_negated) >= tolerance:
            return _CONVERGED
        if steps[0] >= pause_at:
            return _PAUSED
        up = _position_of_largest(highest, where)
        if slot_of_row[up] < 0:
            return up
        up_start = slot_of_row[up] * n_vectors

        # Pair it with the row that promises the largest gain.
        best = splat(0)
        where = position = lane_numbers()
        for vector in range(n_vectors):
            lead = maximum(top - load(gradient, vector) - load(down_bar, vector), 0)
            # The curvature along a pair is K[i, i] + K[j, j] - 2 K[i, j].
            diagonals = load(diagonal, vector) + diagonal[up]
            curvatures = maximum(diagonals - 2 * load(matrix, up_start + vector), 1e-12)
            gain = lead * lead / curvatures
            where = if_greater(gain, best, position, where)
            best = maximum(gain, best)
            position += LANES
        if not largest(best) > 0:
            return _CONVERGED
        down = _position_of_largest(best, where)
        if slot_of_row[down] < 0:
            return down
        down_start = slot_of_row[down] * n_vectors

        ceiling, floor = max(costs[up], 0.0), min(costs[down], 0.0)
        room_up, room_down = ceiling - coefficients[up], coefficients[down] - floor
        curvature = max(diagonal[up] + diagonal[down] - 2.0 * matrix[slot_of_row[up], down], 1e-12)
        moved = min((top - gradient[down]) / curvature, room_up, room_down)
        coefficients[up] = ceiling if moved == room_up else coefficients[up] + moved
        coefficients[down] = floor if moved == room_down else coefficients[down] - moved
        _set_bars(up, coefficients, costs, up_bar, down_bar)
        _set_bars(down, coefficients, costs, up_bar, down_bar)
        steps[0] += 1
