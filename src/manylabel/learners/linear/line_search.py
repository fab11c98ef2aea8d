"""The losses, and a line search on cached margins that never touches X."""

from manylabel._core.jit import kernel
from manylabel._core.types import Array
from manylabel.learners.lanes import (
    absolute,
    any_nonzero,
    exp_of_negative,
    if_greater,
    load,
    maximum,
    splat,
    store,
)

# The rows of the array of per-lane numbers that the solver's kernels share.
(
    ACTIVE,  # 1 until the lane is frozen.
    SLOPE,  # gradient . direction
    ALONG,  # weights . direction
    LENGTH,  # direction . direction
    STEP,
    LOSS,
    RESIDUAL_SUM,
    CURVATURE_SUM,
    SCALE,  # Of the preconditioner, from the last step.
    GAP,  # A bound on the distance to the optimum, relative to the objective.
) = range(N_TOTALS := 10)

_MAX_TRIALS = 40
_ROWS_PER_SUM = 512


@kernel
def search_line(
    squared_hinge: bool,
    costs: Array,
    margins: Array,
    change: Array,
    intercept_change: Array,
    new_margins: Array,
    residuals: Array,
    totals: Array,
) -> None:
    """Find the step along a direction at which the objective has nearly stopped falling.

    Safeguarded Newton on the step, starting from 1. It judges by slopes, which float32 resolves
    long after it can no longer tell two objectives apart. A cost is C times the row's weight,
    with the sign of its class; a residual is the derivative of its loss by its margin.
    """
    start_slope, length = absolute(load(totals, SLOPE)), load(totals, LENGTH)
    shift = load(intercept_change, 0)
    searching = step = load(totals, ACTIVE)
    low, high = splat(0), splat(1e30)
    for trial in range(_MAX_TRIALS):
        loss = residual_sum = curvature_sum = splat(0)
        slope, bend = load(totals, ALONG) + step * length, length
        for top in range(0, len(costs), _ROWS_PER_SUM):
            # Sums of sums keep float32 accurate over millions of rows.
            part_residual = part_slope = splat(0)
            for row in range(top, min(top + _ROWS_PER_SUM, len(costs))):
                cost, moved = load(costs, row), load(change, row) + shift
                margin = load(margins, row) + step * moved
                store(new_margins, row, margin)
                agreement = if_greater(cost, 0, margin, 0 - margin)
                if squared_hinge:
                    pull = 2 * maximum(1 - agreement, 0)
                    unit_loss, unit_curvature = 0.25 * pull * pull, if_greater(pull, 0, 2, 0)
                else:
                    odds = exp_of_negative(absolute(agreement))
                    likelier = 1 / (1 + odds)
                    pull = if_greater(agreement, 0, odds * likelier, likelier)
                    unit_curvature = odds * likelier * likelier
                    # The loss only scales the tolerance, so log(1 + odds) may be 4 % low.
                    unit_loss = maximum(0 - agreement, 0) + odds * (0.33 + 0.67 * likelier)
                residual, curvature = 0 - cost * pull, absolute(cost) * unit_curvature
                store(residuals, row, residual)
                loss += absolute(cost) * unit_loss
                part_residual += residual
                part_slope += residual * moved
                curvature_sum += curvature
                bend += curvature * moved * moved
            residual_sum += part_residual
            slope += part_slope
        store(totals, STEP, step)
        store(totals, LOSS, loss)
        store(totals, RESIDUAL_SUM, residual_sum)
        store(totals, CURVATURE_SUM, curvature_sum)

        flat_enough = start_slope * (0.25 if trial == 0 else 0.4)
        searching = if_greater(absolute(slope), flat_enough, searching, 0)
        if not any_nonzero(searching):
            break
        low, high = if_greater(slope, 0, low, step), if_greater(slope, 0, step, high)
        ceiling = if_greater(high, 8 * step, 8 * step, high)
        newton, halfway = step - slope / bend, 0.5 * (low + ceiling)
        proposal = if_greater(newton, low, if_greater(ceiling, newton, newton, halfway), halfway)
        step = if_greater(searching, 0, proposal, step)


@kernel
def find_curvatures(squared_hinge: bool, costs: Array, residuals: Array, out: Array) -> None:
    """The second derivative of each row's loss, recovered from its first."""
    for row in range(len(costs)):
        cost, pull = absolute(load(costs, row)), absolute(load(residuals, row))
        curvature = 2 * cost if squared_hinge else pull * (1 - pull / cost)
        store(out, row, if_greater(pull, 0, curvature, 0))
