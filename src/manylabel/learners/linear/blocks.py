"""One task of a linear fit: a block of problems, solved for each setting of a grid."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manylabel._core.checks import subtract_centre, typical_row
from manylabel._core.types import Array
from manylabel.learners.lanes import LANES, aligned_empty
from manylabel.learners.linear.design import Design
from manylabel.learners.linear.solver import BlockSolver
from manylabel.learners.problems import Batch

# Past this size of a value times the root of its cost, float32 rounding would move the optimum.
_FLOAT32_EXTENT = 1e5


@dataclass(frozen=True)
class Setting:
    C: float
    tolerance: float


@dataclass(frozen=True)
class LinearJob:
    """What every block of a batch shares. The settings are in order of rising C."""

    batch: Batch
    design: Design
    squared_hinge: bool
    settings: list[Setting]

    def needs_float64(self, setting: Setting) -> bool:
        cost = setting.C * (1 if self.batch.weights is None else self.batch.weights.max())
        extent = float(self.design.extents.max(initial=0)) * max(1, np.sqrt(cost))
        return not (extent <= _FLOAT32_EXTENT and 1e-10 <= cost <= 1e10)

    def centre(self, setting: Setting) -> Array:
        """What is subtracted from X. A mean will not do where there may be outliers."""
        return typical_row(self.batch.X) if self.needs_float64(setting) else self.design.centre


def form_blocks(batch: Batch, problems: Array) -> list[Array]:
    """Group problems that need about as many iterations, since a block waits for its slowest."""
    target = batch.target[problems]
    frequency = np.diff(batch.positive.indptr)[target]
    ordered = problems[np.lexsort([target, -frequency])]
    return [ordered[first : first + LANES] for first in range(0, len(ordered), LANES)]


def solve_block(job: LinearJob, problems: Array) -> list[tuple[Array, Array]]:
    """For each setting, weights of shape ``(n_columns + 1, n_problems)`` and which converged."""
    solver, results = None, []
    for setting in job.settings:
        if cold := job.needs_float64(setting):
            weights = np.zeros((job.design.n_columns + 1, len(problems)))
            converged = np.zeros(len(problems), bool)
        else:
            solver = solver or _load_block(job, problems)
            converged = solver.solve(setting.C, setting.tolerance)[: len(problems)]
            weights = solver.weights[:, : len(problems)].copy()
        for lane in np.flatnonzero(~converged):
            start = None if cold or not np.isfinite(weights[:, lane]).all() else weights[:, lane]
            weights[:, lane], converged[lane] = _solve_one(job, problems[lane], setting, start)
        results.append((weights, converged))
    return results


def _load_block(job: LinearJob, problems: Array) -> BlockSolver:
    batch, design = job.batch, job.design
    by_lane = np.empty((LANES, batch.n_samples), np.float32)
    hidden = np.ones((batch.n_links, LANES), bool)
    for lane, problem in enumerate(problems):
        by_lane[lane] = batch.signed_weights(problem)
        hidden[batch.visible_links(problem), lane] = False
    # Spare lanes repeat the first, so they cost no extra iteration.
    by_lane[len(problems) :], hidden[:, len(problems) :] = by_lane[0], hidden[:, :1]
    if batch.rival is not None:  # A pair holds few of the rows.
        design = design.take(np.flatnonzero(np.abs(by_lane).sum(axis=0)[design.rows]))
    signed_weights = aligned_empty(len(design.rows), LANES)
    np.ascontiguousarray(by_lane.T).take(design.rows, axis=0, out=signed_weights, mode="clip")
    return BlockSolver(design, job.squared_hinge, signed_weights, hidden)


def _solve_one(
    job: LinearJob, problem: int, setting: Setting, start: Array | None
) -> tuple[Array, bool]:
    from manylabel.learners.linear.precise import solve_precisely

    batch, features = job.batch, job.design.features
    costs = setting.C * batch.signed_weights(problem)
    rows, visible = np.flatnonzero(costs), batch.visible_links(problem)
    X = subtract_centre(batch.X[rows], job.centre(setting))[:, features]
    if batch.links is not None:
        links = batch.links[rows][:, visible]
        X = sparse.hstack([X, links], "csr") if sparse.issparse(X) else np.c_[X, links.toarray()]
    columns = np.concatenate([np.arange(len(features)), len(features) + visible, [-1]])
    weights = np.zeros(job.design.n_columns + 1)
    weights[columns], converged = solve_precisely(
        X.astype(np.float64, copy=False),
        costs[rows],
        job.squared_hinge,
        setting.tolerance,
        None if start is None else start[columns],
    )
    return weights, converged
