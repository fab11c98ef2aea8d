"""Dual coordinate descent for a block of 16 problems, one in each SIMD lane.

Each lane solves, for the hinge, the squared hinge or the logistic loss,

    minimise over w, b:   |w|^2 / 2 + sum_i cost_i * loss(y_i * (w . x_i + b))

through its dual, which has a variable alpha_i >= 0 for each row, and w = sum_i alpha_i y_i x_i.
An epoch improves one alpha_i at a time, in a random order, and keeps w up to date: Hsieh, Chang,
Lin, Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear SVM", 2008,
and Shalev-Shwartz and Zhang, "Stochastic dual coordinate ascent methods", 2013. It differs thus:

- The intercept has no penalty, so the dual has the constraint sum_i alpha_i y_i = 0. That is met
  by the method of multipliers: within an epoch, b is the weight of a constant column, and after
  it, b moves on by its step size times what is left of that sum.
- Once a problem has proved slow, each alpha_i repeats a share of its last change. On unscaled
  counts, that momentum saves over half of the epochs.
- A lane stops on its duality gap, which bounds the distance to the optimum.

A round is some epochs over the working set, and then the gap over all rows, which also renews
that set. No lane's order of rows depends on another's, so neither does its result.
"""

import numpy as np
from numba import uint64

from manylabel._core.jit import helper, kernel
from manylabel._core.types import Array
from manylabel.learners.alignment import LANES, aligned_empty, aligned_zeros
from manylabel.learners.lanes import (
    Lanes,
    absolute,
    any_nonzero,
    if_greater,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)
from manylabel.learners.linear.design import Design
from manylabel.learners.linear.line_search import logistic_loss
from manylabel.learners.linear.products import CACHED_COLUMNS

# The rows of `state`, the array of per-lane numbers that the kernels share.
(
    _ACTIVE,  # 1 until the lane is frozen.
    _GAP,  # The duality gap, relative to the objective.
    _DUAL_OBJECTIVE,
    _BALANCE,  # sum_i alpha_i y_i
    _INTERCEPT_STEP,  # The square of the constant column.
    _SHRINK_AT,  # A row at a bound leaves the working set if its slope points out by this much.
    _MOMENTUM,
    _EPOCHS,
) = range(_N_STATES := 8)
# What `variables` holds for each row, side by side so that one visit reads them together.
_WORKING_COST, _ALPHA, _LAST_CHANGE = range(_N_VARIABLES := 3)

MAX_EPOCHS = 5000
# A round aims to shrink the gap by this factor, in so many epochs and products at most.
_ROUND_GAIN, _ROUND_EPOCHS, _ROUND_CELLS = 0.03, 200, 2**31
_INTERCEPT_SHARE = 0.02  # Of the mean squared length of a row.
_INTERCEPT_ERROR = 0.1  # The gap allows for an intercept that is this far from the optimal one.
_MOMENTUM_AFTER, _MAX_MOMENTUM = 6, 0.6
_N_BUCKETS = 256
_HUGE = 1e30


class DualDescent:
    """The state of one block. `solve` may be called again with a larger C, as a warm start.

    Parameters
    ----------
    loss : "hinge", "squared_hinge" or "logistic"
    signed_weights : array of shape (n_rows, LANES)
        Row weights with the sign of the class. Every lane has both classes.
    hidden_links : boolean array of shape (n_links, LANES)
    zeros : array of shape (n_columns + 1, LANES), optional
        Room for the weights.
    """

    def __init__(
        self,
        design: Design,
        loss: str,
        signed_weights: Array,
        hidden_links: Array,
        zeros: Array | None = None,
    ) -> None:
        self.design, self.signed_weights = design, signed_weights
        self.logistic, self.squared = loss == "logistic", loss == "squared_hinge"
        self.visible_links = (~hidden_links).astype(np.float32)
        n_rows = len(signed_weights)
        self.weights = aligned_zeros(design.n_columns + 1, LANES) if zeros is None else zeros
        self.variables = aligned_zeros(n_rows, _N_VARIABLES, LANES)
        self.margins = aligned_empty(n_rows, LANES)
        self.state = np.zeros((_N_STATES, LANES), np.float32)
        self.working = np.empty(n_rows, bool)
        self.scratch = np.empty(2 * n_rows + _N_BUCKETS + 1, np.uint64)
        self.warm = False

    def solve(self, C: float, tolerance: float, max_epochs: int = MAX_EPOCHS) -> Array:
        """Update ``weights``, and return which lanes are proven within ``tolerance``."""
        design = self.design
        shared = self.logistic, self.squared, self.variables, self.working, self.weights, self.state
        _start(*shared, C, self.signed_weights, design.mean_squared_length, self.warm)
        self.warm = True
        round_epochs = min(max(_ROUND_CELLS // (design.n_cells + 1), 5), _ROUND_EPOCHS, max_epochs)
        for number in range(max_epochs):
            _run_round(
                *shared,
                *design.both_parts,
                design.squared_lengths,
                self.visible_links,
                self.scratch,
                tolerance,
                number * round_epochs,
                round_epochs,
            )
            design.multiply(self.weights, self.margins)
            if not _measure_gap(
                *shared, C, self.signed_weights, self.margins, tolerance, max_epochs
            ):
                break
        return np.asarray(self.state[_GAP] <= tolerance)


@kernel
def _start(
    logistic: bool,
    squared: bool,
    variables: Array,
    working: Array,
    weights: Array,
    state: Array,
    C: float,
    signed_weights: Array,
    mean_squared_length: float,
    warm: bool,
) -> None:
    """Put every row in the working set. A cold start takes the best intercept alone."""
    positive = negative = splat(0)
    for row in range(len(working)):
        cost = C * load(signed_weights, row)
        positive += maximum(cost, 0)
        negative -= minimum(cost, 0)
        store(variables, _N_VARIABLES * row + _WORKING_COST, cost)
        working[row] = any_nonzero(cost)
    if not warm and logistic:
        store(weights, len(weights) - 1, positive / negative)
        for lane in range(LANES):
            weights[-1, lane] = np.log(weights[-1, lane])
    elif not warm:  # At this margin, the rows of the larger class have no loss.
        store(weights, len(weights) - 1, if_greater(positive, negative, 1, -1))
    step = maximum(_INTERCEPT_SHARE * mean_squared_length, 1 / (positive + negative))
    store(state, _INTERCEPT_STEP, step)
    store(state, _SHRINK_AT, splat(_HUGE))
    store(state, _ACTIVE, splat(1))
    store(state, _GAP, splat(1))
    store(state, _MOMENTUM, splat(0))
    store(state, _EPOCHS, splat(0))


@helper
def _loss_and_gap(
    logistic: bool, squared: bool, cost: Lanes, alpha: Lanes, signed_margin: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """A row's loss, its part of the duality gap, and the dual's slope toward a larger alpha.

    That part is loss(z) + loss*(-alpha) + alpha * z, where loss* is the convex conjugate.
    """
    if logistic:
        unit_loss, error, curvature = logistic_loss(signed_margin)
        shortfall = cost * error - alpha
        # The part is cost * KL(alpha / cost || error), which the chi-squared divergence bounds.
        gap = shortfall * shortfall / maximum(cost * maximum(curvature, 1e-6), 1 / _HUGE)
        return cost * unit_loss, gap, shortfall
    slack = 1 - signed_margin
    loss = cost * maximum(slack, 0)
    if not squared:
        return loss, loss - alpha * slack, slack
    loss, ridge = loss * slack, alpha / maximum(2 * cost, 1 / _HUGE)
    return loss, loss - alpha * (slack - 0.5 * ridge), slack - ridge


@helper
def _outward_slope(upper: Lanes, alpha: Lanes, slope: Lanes) -> Lanes:
    """How steeply the dual rises out of [0, upper], for an alpha at a bound. Otherwise 0."""
    return maximum(if_greater(alpha, 0, 0, 0 - slope), if_greater(upper, alpha, 0, slope))


@helper
def _shuffle(rows: Array, epoch: int, bucket_starts: Array, order: Array) -> None:
    """Sort ``rows`` into buckets by a hash, so that two rows' order depends on no third row."""
    multiplier = uint64(2 * epoch + 1) * uint64(0x9E3779B97F4A7C15)
    multiplier = (multiplier ^ (multiplier >> uint64(29))) * uint64(0xBF58476D1CE4E5B9)
    one, shift = uint64(1), uint64(56)
    for bucket in range(_N_BUCKETS + 1):
        bucket_starts[bucket] = 0
    for row in rows:
        bucket_starts[(((row + one) * multiplier) >> shift) + one] += one
    for bucket in range(_N_BUCKETS):
        bucket_starts[bucket + 1] += bucket_starts[bucket]
    for row in rows:
        bucket = ((row + one) * multiplier) >> shift
        order[bucket_starts[bucket]] = row
        bucket_starts[bucket] += one


@helper
def _row_product(
    dense: Array, starts: Array, columns: Array, values: Array, weights: Array, row: int
) -> Lanes:
    """``x . w``, in several sums so that a multiply-add need not wait for the one before."""
    one, two, three, four = uint64(1), uint64(2), uint64(3), uint64(4)
    sum1 = sum2 = sum3 = sum4 = splat(0)
    column, n_dense = uint64(0), uint64(dense.shape[1])
    while column + three < n_dense:
        sum1 += load(weights, column) * dense[row, column]
        sum2 += load(weights, column + one) * dense[row, column + one]
        sum3 += load(weights, column + two) * dense[row, column + two]
        sum4 += load(weights, column + three) * dense[row, column + three]
        column += four
    for rest in range(column, n_dense):
        sum1 += load(weights, rest) * dense[row, rest]
    cell, end = starts[row], starts[row + one]
    while cell + one < end:
        sum2 += load(weights, columns[cell]) * values[cell]
        sum3 += load(weights, columns[cell + one]) * values[cell + one]
        cell += two
    if cell < end:
        sum4 += load(weights, columns[cell]) * values[cell]
    return (sum1 + sum2) + (sum3 + sum4)


@kernel
def _run_round(
    logistic: bool,
    squared: bool,
    variables: Array,
    working: Array,
    weights: Array,
    state: Array,
    dense: Array,
    starts: Array,
    columns: Array,
    values: Array,
    squared_lengths: Array,
    visible_links: Array,
    scratch: Array,
    tolerance: float,
    first_epoch: int,
    n_epochs: int,
) -> None:
    """Run each active lane until the gap on its working set has met the round's target."""
    n_rows, one, line = len(working), uint64(1), uint64(LANES)
    rows, order, bucket_starts = scratch[:n_rows], scratch[n_rows:], scratch[2 * n_rows :]
    n_dense, n_features = uint64(dense.shape[1]), uint64(len(weights) - 1 - len(visible_links))
    for row in range(n_rows):
        rows[row] = row
    intercept, intercept_step = load(weights, len(weights) - 1), load(state, _INTERCEPT_STEP)
    running, balance = load(state, _ACTIVE), load(state, _BALANCE)
    # The logistic loss has no row to leave out, so it has no need to look again on the way.
    target = maximum(load(state, _GAP) * (0 if logistic else _ROUND_GAIN), 0.7 * tolerance)
    for epoch in range(first_epoch, first_epoch + n_epochs):
        n_kept = 0
        for place in range(n_rows):
            rows[n_kept] = rows[place]
            n_kept += working[rows[place]]
        n_rows = n_kept
        _shuffle(rows[:n_rows], epoch, bucket_starts, order)
        momentum, shrink_at = load(state, _MOMENTUM), load(state, _SHRINK_AT)
        objective = gap = gain = steepest = splat(0)
        for place in range(n_rows):
            # In a random order, nothing that a row needs is in the cache unless asked for.
            prefetch(starts, order[min(place + 8, n_rows - 1)] >> uint64(3))
            ahead = order[min(place + 4, n_rows - 1)]
            prefetch(squared_lengths, ahead // line)
            for variable in range(_N_VARIABLES - logistic):
                prefetch(variables, _N_VARIABLES * np.int64(ahead) + variable)
            for cells in range(starts[ahead] // line, starts[ahead + one] // line + one):
                prefetch(columns, cells)
                prefetch(values, cells)
            ahead = order[min(place + 1, n_rows - 1)]
            for cells in range(ahead * n_dense // line, (ahead + one) * n_dense // line):
                prefetch(dense, cells)
            if len(weights) > CACHED_COLUMNS:
                for cell in range(starts[ahead], starts[ahead + one]):
                    prefetch(weights, columns[cell])

            row = order[place]
            slot = _N_VARIABLES * np.int64(row)
            working_cost = load(variables, slot + _WORKING_COST)
            cost, sign = absolute(working_cost) * running, if_greater(working_cost, 0, 1, -1)
            alpha = if_greater(cost, 0, load(variables, slot + _ALPHA), 0)
            product = _row_product(dense, starts, columns, values, weights, row)
            row_loss, row_gap, slope = _loss_and_gap(
                logistic, squared, cost, alpha, sign * (product + intercept)
            )
            objective += row_loss + 0.5 * alpha * sign * product  # |w|^2 = sum alpha y (w . x)
            gap += row_gap

            # The dual's second derivative: |x|^2, over the columns that the lane sees.
            curvature, first_link = squared_lengths[row] + intercept_step, starts[row + one]
            while first_link > starts[row] and columns[first_link - one] >= n_features:
                first_link -= one
                visible = load(visible_links, columns[first_link] - n_features)
                curvature += visible * (values[first_link] * values[first_link])

            if logistic:
                # The entropy's curvature is 1 / (p (1 - p)). Its least value on the way is safe.
                scale = 1 / maximum(cost, 1 / _HUGE)
                here, there = alpha * scale, (alpha + slope) * scale
                p = maximum(minimum(here, there), minimum(maximum(here, there), 0.5))
                new_alpha = alpha + slope / (1 + curvature * cost * p * (1 - p))
            else:
                upper = cost
                if squared:
                    upper = if_greater(cost, 0, _HUGE, 0)
                    curvature += 1 / maximum(2 * cost, 1 / _HUGE)
                last_change = load(variables, slot + _LAST_CHANGE)
                new_alpha = alpha + slope / curvature + momentum * last_change
                new_alpha = minimum(maximum(new_alpha, 0), upper)
                change = new_alpha - alpha
                store(variables, slot + _LAST_CHANGE, if_greater(cost, 0, change, last_change))
                gain += change * (slope - 0.5 * curvature * change)
                outward = if_greater(cost, 0, _outward_slope(upper, alpha, slope), 0)
                free_slope = if_greater(outward, 0, 0, absolute(slope))
                steepest = maximum(steepest, if_greater(cost, 0, free_slope, 0))
                working_cost = if_greater(outward, shrink_at, 0, working_cost)
                store(variables, slot + _WORKING_COST, working_cost)
                working[row] = any_nonzero(working_cost * running)

            factor = sign * (new_alpha - alpha)
            if any_nonzero(factor):  # w += (change of alpha) * y * x
                new_alpha = if_greater(cost, 0, new_alpha, load(variables, slot + _ALPHA))
                store(variables, slot + _ALPHA, new_alpha)
                balance += factor
                intercept += intercept_step * factor
                for column in range(n_dense):
                    store(weights, column, load(weights, column) + factor * dense[row, column])
                for cell in range(starts[row], first_link):
                    column = columns[cell]
                    store(weights, column, load(weights, column) + factor * values[cell])
                for cell in range(first_link, starts[row + one]):
                    column = columns[cell]
                    seen = factor * load(visible_links, column - n_features)
                    store(weights, column, load(weights, column) + seen * values[cell])

        intercept += running * intercept_step * balance
        epochs = load(state, _EPOCHS) + running
        store(state, _EPOCHS, epochs)
        store(state, _SHRINK_AT, if_greater(running, 0, steepest, shrink_at))
        # Momentum builds up while the dual rises, and is halved by an epoch that overshoots.
        more = if_greater(epochs, _MOMENTUM_AFTER, minimum(momentum + 0.1, _MAX_MOMENTUM), 0)
        more = if_greater(gain, 0, more, 0.5 * momentum)
        store(state, _MOMENTUM, if_greater(running, 0, more, momentum))
        store(state, _DUAL_OBJECTIVE, load(state, _DUAL_OBJECTIVE) + gain)
        objective = maximum(objective, load(state, _DUAL_OBJECTIVE))
        gap += _INTERCEPT_ERROR * absolute(balance)
        running = if_greater(gap, target * objective, running, 0)
        if not any_nonzero(running):
            break
    store(weights, len(weights) - 1, intercept)
    store(state, _BALANCE, balance)


@kernel
def _measure_gap(
    logistic: bool,
    squared: bool,
    variables: Array,
    working: Array,
    weights: Array,
    state: Array,
    C: float,
    signed_weights: Array,
    products: Array,
    tolerance: float,
    max_epochs: int,
) -> bool:
    """Freeze the lanes that are done, renew the working set, and say whether any lane goes on."""
    intercept, shrink_at = load(weights, len(weights) - 1), load(state, _SHRINK_AT)
    # The dual is a bound only where its constraint holds. The error is (b - b*) * sum(alpha y).
    gap, objective = _INTERCEPT_ERROR * absolute(load(state, _BALANCE)), splat(0)
    for row in range(len(working)):
        slot, signed_cost = _N_VARIABLES * row, C * load(signed_weights, row)
        cost, sign = absolute(signed_cost), if_greater(signed_cost, 0, 1, -1)
        alpha, product = load(variables, slot + _ALPHA), load(products, row)
        row_loss, row_gap, slope = _loss_and_gap(
            logistic, squared, cost, alpha, sign * (product + intercept)
        )
        objective += row_loss + 0.5 * alpha * sign * product
        gap += row_gap
        if not logistic:
            outward = _outward_slope(splat(_HUGE) if squared else cost, alpha, slope)
            store(variables, slot + _WORKING_COST, if_greater(outward, shrink_at, 0, signed_cost))
    relative_gap = gap / absolute(objective)
    store(state, _GAP, relative_gap)
    store(state, _DUAL_OBJECTIVE, objective - gap)
    active = if_greater(relative_gap, tolerance, load(state, _ACTIVE), 0)
    active = if_greater(max_epochs, load(state, _EPOCHS), active, 0)
    store(state, _ACTIVE, active)
    if not any_nonzero(active):
        return False
    for row in range(len(working)):
        working[row] = any_nonzero(load(variables, _N_VARIABLES * row + _WORKING_COST) * active)
    return True
