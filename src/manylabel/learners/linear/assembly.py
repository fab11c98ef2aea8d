"""How the solved blocks of a linear learner become one scorer."""

import numpy as np
from scipy import sparse

from manylabel._core.jit import kernel
from manylabel._core.limits import check_memory
from manylabel._core.types import Array, Sparse
from manylabel.learners.alignment import aligned_zeros, padded_width
from manylabel.learners.base import Solution
from manylabel.learners.linear.blocks import LinearJob, Setting
from manylabel.learners.linear.columns import NarrowScorer, UsedColumns
from manylabel.learners.linear.scorer import WIDE_MODEL, LinearScorer
from manylabel.learners.members import USE_A_TREE

_AUTO_PRUNE = 0.01


class Assembly:
    """The weights of one setting, as its blocks arrive."""

    def __init__(self, job: LinearJob, setting: Setting) -> None:
        self.design, self.centre, self.slope = job.design, job.centre(setting), setting.slope
        n_features, n_problems = len(self.centre), job.batch.n_problems
        self.prune = setting.prune or 0.0
        if setting.prune is None and n_features * n_problems > WIDE_MODEL:
            self.prune = _AUTO_PRUNE
        dtype = np.dtype(np.float64 if job.needs_float64(setting) else np.float32)
        n_rows = job.batch.n_links + (len(self.design.features) if self.prune else n_features)
        check_memory(
            n_rows * n_problems * dtype.itemsize,
            f"The weights of {n_problems:,} problems over {n_rows:,} features",
            f"Use fewer features or problems. {USE_A_TREE}",
        )
        self.pruned: list[tuple[Array, Sparse]] = []
        shape = 0 if self.prune else n_features, padded_width(n_problems)
        self.weights = aligned_zeros(*shape) if dtype == np.float32 else np.zeros(shape)
        self.link_weights = np.zeros((job.batch.n_links, n_problems), dtype)
        self.intercepts = np.zeros(n_problems)
        self.unconverged: list[int] = []

    def add(self, problems: Array, features: Array, solved: Array, converged: Array) -> None:
        own = solved[: len(features)]
        self.link_weights[:, problems] = solved[len(features) : -1]
        self.intercepts[problems] = solved[-1]
        self.unconverged += problems[~converged].tolist()
        if not self.prune:
            _place(solved, features, problems, self.weights)
            return
        # A weight goes if it cannot move a margin by `prune`. Its mean effect joins the intercept.
        columns = np.searchsorted(self.design.features, features)
        dropped = np.abs(own) * self.design.extents[columns, None] < self.prune
        self.intercepts[problems] += self.design.mean[columns] @ (own * dropped)
        kept = np.flatnonzero(~dropped.T)  # SciPy's own search takes ten times as long.
        starts = np.searchsorted(kept, len(own) * np.arange(len(problems) + 1))
        lanes = np.repeat(np.arange(len(problems)), np.diff(starts))
        rows = kept - len(own) * lanes
        index = np.int32 if len(kept) < 2**31 else np.int64
        cells = own[rows, lanes], features[rows].astype(index), starts.astype(index)
        self.pruned.append((problems, sparse.csc_array(cells, (len(self.centre), len(problems)))))

    def solution(self, used: UsedColumns | None) -> Solution:
        weights = self._pruned_weights() if self.prune else self.weights
        scorer = LinearScorer(self.centre, weights, self.link_weights, self.intercepts)
        return Solution(
            scorer if used is None else NarrowScorer(used, scorer), self.slope, self.unconverged
        )

    def _pruned_weights(self) -> Sparse:
        shape = len(self.centre), self.weights.shape[1]
        n_kept = sum(block.nnz for _, block in self.pruned)
        if 2 * n_kept > shape[0] * shape[1]:  # With its indices, sparse would be the larger.
            weights = np.zeros(shape, self.weights.dtype)
            for problems, block in self.pruned:
                weights[:, problems] = block.toarray()
            return weights
        lengths = np.zeros(shape[1], np.int64)
        for problems, block in self.pruned:
            lengths[problems] = np.diff(block.indptr)
        index = np.int32 if n_kept < 2**31 else np.int64
        starts = np.concatenate([[0], np.cumsum(lengths)]).astype(index)
        rows, values = np.empty(n_kept, index), np.empty(n_kept, self.weights.dtype)
        while self.pruned:  # Each block is freed as it is copied, which lowers the peak.
            problems, block = self.pruned.pop()
            cells = np.repeat(starts[problems] - block.indptr[:-1], lengths[problems])
            cells += np.arange(block.nnz, dtype=index)
            rows[cells], values[cells] = block.indices, block.data
        return sparse.csc_array((values, rows, starts), shape=shape).tocsr()


@kernel
def _place(block: Array, features: Array, problems: Array, weights: Array) -> None:
    """NumPy's own indexing for this took a sixth of a fit on wide data."""
    for row in range(len(features)):
        for lane in range(len(problems)):
            weights[features[row], problems[lane]] = block[row, lane]
