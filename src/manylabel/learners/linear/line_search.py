"""The losses, and a line search on cached margins that never touches X."""

from manylabel._core.jit import helper, kernel
from manylabel._core.types import Array
from manylabel.learners.lanes import (
    Lanes,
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
# A step is taken once the slope is this share of the first. Nine first trials in ten pass.
_FLAT_ENOUGH = 0.7
_ROWS_PER_SUM = 512


@helper
def _bend(curvatures: Array, change: Array, shift: Lanes) -> Lanes:
    """The second derivative of the loss along a direction."""
    total = splat(0)
    for row in range(len(change)):
        moved = load(change, row) + shift
        total += load(curvatures, row) * moved * moved
    return total


@helper
def _logistic(agreement: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The loss, minus its first derivative, and its second."""
    odds = exp_of_negative(absolute(agreement))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    # The loss only scales the tolerance, so a lower bound will do for log(1 + odds).
    loss = maximum(0 - agreement, 0) + rarer * (1 + 0.6 * rarer)
    return loss, if_greater(agreement, 0, rarer, likelier), rarer * likelier


@helper
def _squared_hinge(agreement: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    shortfall = maximum(1 - agreement, 0)
    return shortfall * shortfall, 2 * shortfall, if_greater(shortfall, 0, 2, 0)


@kernel
def search_line(
    squared_hinge: bool,
    C: float,
    signed_weights: Array,
    margins: Array,
    change: Array,
    intercept_change: Array,
    new_margins: Array,
    residuals: Array,
    curvatures: Array,
    totals: Array,
) -> None:
    """Find a step along a direction at which the objective has mostly stopped falling.

    Safeguarded Newton on the step. It judges by slopes, which float32 resolves long after it can
    no longer tell two objectives apart. A row's residual and curvature are the first and second
    derivatives of its loss by its margin.
    """
    step, slope, low, high = splat(0), load(totals, SLOPE), splat(0), splat(1e30)
    flat, length = _FLAT_ENOUGH * absolute(slope), load(totals, LENGTH)
    searching, shift, n_rows = load(totals, ACTIVE), load(intercept_change, 0), len(margins)
    for _ in range(_MAX_TRIALS):
        newton = step - slope / maximum(length + _bend(curvatures, change, shift), 1e-30)
        ceiling = if_greater(step, 0, if_greater(high, 8 * step, 8 * step, high), splat(1e3))
        halfway = 0.5 * (low + ceiling)
        proposal = if_greater(newton, low, if_greater(ceiling, newton, newton, halfway), halfway)
        step = if_greater(searching, 0, proposal, step)

        loss = residual_sum = curvature_sum = splat(0)
        slope = load(totals, ALONG) + step * length
        for top in range(0, n_rows, _ROWS_PER_SUM):
            # Sums of sums keep float32 accurate over millions of rows.
            part_residual = part_slope = splat(0)
            for row in range(top, min(top + _ROWS_PER_SUM, n_rows)):
                cost, moved = C * load(signed_weights, row), load(change, row) + shift
                margin = load(margins, row) + step * moved
                store(new_margins, row, margin)
                agreement = if_greater(cost, 0, margin, 0 - margin)
                unit = _squared_hinge(agreement) if squared_hinge else _logistic(agreement)
                residual, curvature = 0 - cost * unit[1], absolute(cost) * unit[2]
                store(residuals, row, residual)
                store(curvatures, row, curvature)
                loss += absolute(cost) * unit[0]
                part_residual += residual
                part_slope += residual * moved
                curvature_sum += curvature
            residual_sum += part_residual
            slope += part_slope
        store(totals, STEP, step)
        store(totals, LOSS, loss)
        store(totals, RESIDUAL_SUM, residual_sum)
        store(totals, CURVATURE_SUM, curvature_sum)

        searching = if_greater(absolute(slope), flat, searching, 0)
        if not any_nonzero(searching):
            break
        low, high = if_greater(slope, 0, low, step), if_greater(slope, 0, step, high)
