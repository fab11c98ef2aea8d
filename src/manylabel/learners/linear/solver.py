"""Solving a block of 16 linear problems side by side, one in each SIMD lane.

Each lane minimises ``|w|^2 / 2 + sum_i cost_i * loss(y_i * (w . x_i + b))`` by preconditioned
L-BFGS. An iteration is one product with X and one with its transpose. A lane that is done is
frozen, so its result does not depend on its block-mates. The loop stays in Python, where Ctrl-C
can reach it.
"""

import numpy as np

from manylabel._core.types import Array
from manylabel.learners.lanes import LANES, aligned_zeros
from manylabel.learners.linear import directions, line_search
from manylabel.learners.linear.design import Design
from manylabel.learners.linear.line_search import ACTIVE, CURVATURE_SUM, GAP, N_TOTALS

# The share of the Hessian's diagonal in the preconditioner. All of it over-corrects.
_DAMPING = 0.05
_REFRESH_AT = frozenset({6, 16, 40, 80, 160, 320, 640})
_MAX_ITERATIONS = 1500
_PATIENCE = 150
# Data this small is solved as closely as float32 allows, which costs next to nothing.
_SMALL_CELLS, _SMALL_GAP, _SMALL_PATIENCE = 2**15, 1e-10, 30


class BlockSolver:
    """The state of one block. `solve` may be called again with another C, as a warm start.

    Parameters
    ----------
    signed_weights : array of shape (n_rows, LANES)
        Row weights with the sign of the class. Every lane has both classes.
    hidden_links : boolean array of shape (n_links, LANES)
    """

    def __init__(
        self, design: Design, squared_hinge: bool, signed_weights: Array, hidden_links: Array
    ) -> None:
        self.design, self.squared_hinge = design, squared_hinge
        self.signed_weights, self.hidden_links = signed_weights, hidden_links
        n_rows, n_weights = len(signed_weights), design.n_columns + 1
        by_row = aligned_zeros(5, n_rows, LANES)
        self.margins, self.new_margins, self.change, self.residuals, self.curvatures = by_row
        by_column = aligned_zeros(6, n_weights, LANES)
        self.weights, self.direction, self.gradient, self.product = by_column[:4]
        self.mean, self.inverse = by_column[4:]
        # A longer history saves passes over X, but is not free where columns are short.
        self.memory = int(np.clip(design.n_cells / n_weights / 8, 2, 20))
        self.steps, self.changes = aligned_zeros(2, self.memory, n_weights, LANES)
        self.inverse_bends, self.factors = aligned_zeros(2, self.memory, LANES)
        self.totals = aligned_zeros(N_TOTALS, LANES)
        self.C = self.aim = 0.0

    def solve(self, C: float, tolerance: float) -> Array:
        """Update ``weights``, and return which lanes are proven within ``tolerance``."""
        warm, small = self.C > 0, self.design.n_cells <= _SMALL_CELLS
        self.C, self.aim = C, min(tolerance, _SMALL_GAP) if small else tolerance
        active, gap = self.totals[ACTIVE], self.totals[GAP]
        working = self._start(warm)
        record = gap.copy()
        for iteration in range(_MAX_ITERATIONS):
            if not working:
                break
            if iteration in _REFRESH_AT:
                self._refresh_preconditioner()
            self._find_direction(iteration)
            self.design.multiply(self.direction, self.change)
            self._search_line()
            working = self._take_step(iteration % self.memory)
            if (iteration + 1) % (_SMALL_PATIENCE if small else _PATIENCE) == 0:
                active *= gap < record  # A lane that has stopped gaining has met float32's limits.
                record = gap.copy()
        return np.asarray(gap <= tolerance)

    def _start(self, warm: bool) -> bool:
        if not warm:  # The best intercept alone, which is far from 0 for a rare label.
            ones = np.ones(len(self.margins), np.float32)
            total = ones @ np.abs(self.signed_weights, out=self.change)
            positive = ones @ np.maximum(self.signed_weights, 0, out=self.change)
            share = np.clip(positive / total, 1e-7, 1 - 1e-7)
            self.weights[-1] = 2 * share - 1 if self.squared_hinge else np.log(share / (1 - share))
            self.margins[:] = self.weights[-1]
        self.totals[:] = 0
        self._search_line()  # With no lane active, this evaluates the current point.
        self.totals[ACTIVE] = 1
        if warm:
            self._refresh_preconditioner()
        else:
            directions.guess_preconditioner(
                self.totals[CURVATURE_SUM],
                _DAMPING,
                self.mean,
                self.inverse,
                self.design.mean.astype(np.float32),
                self.design.variance.astype(np.float32),
            )
            links = slice(len(self.design.features), -1)
            self.mean[links][self.hidden_links] = self.inverse[links][self.hidden_links] = 0
        return self._take_step(0)

    def _refresh_preconditioner(self) -> None:
        self.mean[:] = 0
        self.design.add_transposed(self.curvatures, self.mean)
        self.design.add_transposed_squares(self.curvatures, self.product)
        directions.set_preconditioner(
            self.totals[CURVATURE_SUM], _DAMPING, self.mean, self.inverse, self.product
        )

    def _find_direction(self, iteration: int) -> None:
        directions.find_direction(
            self.weights,
            self.gradient,
            self.mean,
            self.inverse,
            self.steps,
            self.changes,
            self.inverse_bends,
            iteration,
            self.factors,
            self.direction,
            self.totals,
        )

    def _search_line(self) -> None:
        line_search.search_line(
            self.squared_hinge,
            self.C,
            self.signed_weights,
            self.margins,
            self.change,
            self.direction[-1],
            self.new_margins,
            self.residuals,
            self.curvatures,
            self.totals,
        )
        self.margins, self.new_margins = self.new_margins, self.margins

    def _take_step(self, slot: int) -> bool:
        self.design.add_transposed(self.residuals, self.product)
        return directions.take_step(
            self.weights,
            self.direction,
            self.product,
            self.gradient,
            self.mean,
            self.inverse,
            self.steps[slot],
            self.changes[slot],
            self.inverse_bends[slot],
            self.totals,
            self.aim,
        )
