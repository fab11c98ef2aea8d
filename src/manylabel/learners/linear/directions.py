"""L-BFGS in every lane: the two-loop recursion of Nocedal (1980), with a preconditioner.

Vectors have a row for each column of the design, and a last one for the intercept. The
preconditioner centres each column on its curvature-weighted ``mean``, which uncouples it from the
intercept, and multiplies by an ``inverse`` diagonal. That is 0 for a column that a lane must not
see, so the weight there stays 0.
"""

from manylabel._core.jit import helper, kernel
from manylabel._core.types import Array
from manylabel.learners.lanes import Lanes, any_nonzero, if_greater, load, maximum, splat, store
from manylabel.learners.linear.line_search import (
    ACTIVE,
    ALONG,
    CURVATURE_SUM,
    GAP,
    LENGTH,
    LOSS,
    RESIDUAL_SUM,
    SCALE,
    SLOPE,
    STEP,
)

_TINY = 1e-30


@kernel
def take_step(
    weights: Array,
    direction: Array,
    loss_gradient: Array,
    gradient: Array,
    mean: Array,
    inverse: Array,
    step_taken: Array,
    gradient_change: Array,
    inverse_bend: Array,
    totals: Array,
    aim: float,
) -> bool:
    """Move the weights, record the step, and freeze the lanes whose gap is within ``aim``.

    Return whether any lane is still active.
    ``loss_gradient`` holds ``X.T @ residuals``, and is cleared for the next product.
    """
    step, intercept = load(totals, STEP), len(weights) - 1
    pull = load(totals, RESIDUAL_SUM)
    pull_change, moved = pull - load(gradient, intercept), step * load(direction, intercept)
    store(weights, intercept, load(weights, intercept) + moved)
    store(gradient, intercept, pull)
    store(step_taken, intercept, moved)
    store(gradient_change, intercept, pull_change)

    bend, change_norm, penalty = moved * pull_change, splat(0), splat(0)
    gradient_norm = pull * pull / maximum(load(totals, CURVATURE_SUM), _TINY)
    for column in range(intercept):
        moved = step * load(direction, column)
        weight = load(weights, column) + moved
        slope = if_greater(load(inverse, column), 0, load(loss_gradient, column) + weight, 0)
        change = slope - load(gradient, column)
        store(weights, column, weight)
        store(gradient, column, slope)
        store(loss_gradient, column, splat(0))
        store(step_taken, column, moved)
        store(gradient_change, column, change)
        centred = slope - load(mean, column) * pull
        centred_change = change - load(mean, column) * pull_change
        bend += moved * change
        penalty += weight * weight
        gradient_norm += centred * centred
        change_norm += centred_change * centred_change * load(inverse, column)

    store(inverse_bend, 0, if_greater(bend, _TINY, 1 / bend, 0))
    store(totals, SCALE, if_greater(bend, _TINY, bend / maximum(change_norm, 1e-3 * bend), 1))
    # The penalty makes the objective 1-strongly convex, so half the squared gradient bounds the
    # gap. Unlike a test on progress, that cannot mistake a slow stretch for the optimum.
    gap, active = gradient_norm / (2 * load(totals, LOSS) + penalty), load(totals, ACTIVE)
    store(totals, GAP, if_greater(active, 0, gap, load(totals, GAP)))
    store(totals, ACTIVE, if_greater(gap, aim, active, 0))
    return any_nonzero(load(totals, ACTIVE))  # type: ignore[no-any-return]


@helper
def _add_then_dot(vector: Array, factor: Lanes, added: Array, other: Array) -> Lanes:
    total = splat(0)
    for row in range(len(vector)):
        value = load(vector, row) + factor * load(added, row)
        store(vector, row, value)
        total += value * load(other, row)
    return total


@kernel
def find_direction(
    weights: Array,
    gradient: Array,
    mean: Array,
    inverse: Array,
    steps: Array,
    changes: Array,
    inverse_bends: Array,
    n_steps: int,
    factors: Array,
    direction: Array,
    totals: Array,
) -> None:
    """Multiply the gradient by minus the estimated inverse Hessian.

    The last of the ``n_steps`` steps are in a ring. Each loop over the columns both finishes one
    step's update and starts the next one's.
    """
    intercept, memory = len(weights) - 1, len(steps)
    first = max(n_steps - memory, 0)
    dot, newest = splat(0), steps[(n_steps - 1) % memory]
    for row in range(len(weights)):
        store(direction, row, 0 - load(gradient, row))
        dot -= load(gradient, row) * load(newest, row)
    for number in range(n_steps - 1, first - 1, -1):
        slot, older = number % memory, max(number - 1, first) % memory
        factor = dot * load(inverse_bends, slot)
        store(factors, slot, factor)
        dot = _add_then_dot(direction, 0 - factor, changes[slot], steps[older])

    pull, scale = load(direction, intercept), load(totals, SCALE)
    shift, dot = pull * load(inverse, intercept), splat(0)
    oldest = changes[first % memory]
    for column in range(intercept):
        centred = load(direction, column) - load(mean, column) * pull
        value = scale * load(inverse, column) * centred
        store(direction, column, value)
        shift -= load(mean, column) * value
        dot += value * load(oldest, column)
    store(direction, intercept, shift)
    dot += shift * load(oldest, intercept)

    for number in range(first, n_steps):
        slot, newer = number % memory, min(number + 1, n_steps - 1) % memory
        factor = load(factors, slot) - dot * load(inverse_bends, slot)
        dot = _add_then_dot(direction, factor, steps[slot], changes[newer])

    active = load(totals, ACTIVE)
    shift = if_greater(active, 0, load(direction, intercept), 0)
    store(direction, intercept, shift)
    slope, along, length = shift * load(gradient, intercept), splat(0), splat(0)
    for column in range(intercept):
        value = if_greater(active, 0, load(direction, column), 0)
        store(direction, column, value)
        slope += value * load(gradient, column)
        along += value * load(weights, column)
        length += value * value
    store(totals, ACTIVE, if_greater(0, slope, active, 0))  # Rounding can leave no way down.
    store(totals, SLOPE, slope)
    store(totals, ALONG, along)
    store(totals, LENGTH, length)


@kernel
def set_preconditioner(
    curvature_sum: Array, damping: float, mean: Array, inverse: Array, mean_square: Array
) -> None:
    """Turn the sums ``X.T @ curvatures`` and ``(X ** 2).T @ curvatures`` into the preconditioner.

    The sums arrive in ``mean`` and ``mean_square``; the latter is cleared.
    """
    total = maximum(load(curvature_sum, 0), _TINY)
    for column in range(len(mean) - 1):
        centre = load(mean, column) / total
        spread = maximum(load(mean_square, column) - centre * load(mean, column), 0)
        visible = load(inverse, column)
        store(mean, column, if_greater(visible, 0, centre, 0))
        store(inverse, column, if_greater(visible, 0, 1 / (1 + damping * spread), 0))
        store(mean_square, column, splat(0))
    store(inverse, len(mean) - 1, if_greater(total, _TINY, 1 / total, 0))


@kernel
def guess_preconditioner(
    curvature_sum: Array,
    damping: float,
    mean: Array,
    inverse: Array,
    means: Array,
    variances: Array,
) -> None:
    """The preconditioner for equal curvature on every row, which needs no pass over X."""
    total = maximum(load(curvature_sum, 0), _TINY)
    for column in range(len(means)):
        store(mean, column, splat(means[column]))
        store(inverse, column, 1 / (1 + total * (damping * variances[column])))
    store(inverse, len(means), 1 / total)
