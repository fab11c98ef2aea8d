"""Predicting with fitted linear problems. The kernels are imported only once they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from manylabel._core.checks import check_numeric, subtract_centre
from manylabel._core.errors import InputError
from manylabel._core.types import Array, Matrix, Sparse
from manylabel.learners.alignment import LANES, aligned, aligned_empty
from manylabel.learners.bank import ChainState, Scorer
from manylabel.learners.few_rows import spares_numba
from manylabel.storage.storable import expect, expect_array, storable

if TYPE_CHECKING:
    from manylabel.learners.linear.design import PackedRows

# With prune="auto", a model of more weights than this (128 MiB) is pruned.
WIDE_MODEL = 2**25


@storable
@dataclass(frozen=True)
class LinearScorer(Scorer):
    """Scores ``(X - centre) @ weights + labels @ link_weights + intercepts``.

    ``weights`` is dense or CSR, and may have spare columns, which fill the last block of lanes.
    """

    centre: Array
    weights: Matrix
    link_weights: Array
    intercepts: Array

    def __post_init__(self) -> None:
        expect_array("the centre", self.centre, (None,))
        expect_array("the intercepts", self.intercepts, (None,))
        expect_array("the weights", self.weights, (len(self.centre), None), allow_sparse=True)
        expect(self.weights.shape[1] >= self.n_problems, "weights for every problem")
        expect_array("the link weights", self.link_weights, (None, self.n_problems))
        object.__setattr__(self, "link_weights", np.require(self.link_weights, None, ["C", "W"]))
        if self._fits_lanes:
            object.__setattr__(self, "weights", aligned(self.weights))

    @property
    def n_problems(self) -> int:
        return len(self.intercepts)

    @cached_property
    def _fits_lanes(self) -> bool:
        weights = self.weights
        dense = isinstance(weights, np.ndarray)
        return bool(dense and weights.dtype == np.float32 and weights.shape[1] % LANES == 0)

    @property
    def _is_pruned(self) -> bool:
        return bool(sparse.issparse(self.weights) and self.weights.dtype == np.float32)

    @cached_property
    def _packed_weights(self) -> "PackedRows":
        from manylabel.learners.linear.design import PackedRows

        return PackedRows.of(self.weights)

    @cached_property
    def _is_centred(self) -> bool:
        return bool(self.centre.any())

    def check_inputs(self, n_features: int | None, n_links: int) -> None:
        expect(len(self.centre) == n_features, f"weights for {n_features} features")
        expect(len(self.link_weights) == n_links, f"link weights for {n_links} labels")

    def scores(self, X: Matrix) -> Array:
        X = check_numeric(X, n_features=len(self.centre))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._multiply(X)
            if not np.isfinite(scores.sum()):  # float32 may have overflowed.
                scores = self._multiply_in_float64(X)
                if np.isnan(scores).any():
                    raise InputError("X holds values so large that the scores overflow.")
        intercepts = self.intercepts.astype(scores.dtype)
        return np.asarray(np.add(scores[:, : self.n_problems], intercepts, order="C"))

    def _multiply(self, X: Matrix) -> Array:
        """``(X - centre) @ weights``, by the kernel for their kinds if there is one."""
        if spares_numba(X):
            return _dense(subtract_centre(X, self.centre).astype(self.weights.dtype) @ self.weights)
        from manylabel.learners.linear import products

        scores = aligned_empty(X.shape[0], self.weights.shape[1])
        if self._fits_lanes and sparse.issparse(X):
            starts, columns, values = self._centred_rows(X)
            places = columns * np.uint32(self.weights.shape[1] // LANES)
            products.multiply_sparse(starts, places, values, self.weights, scores, False)
        elif self._fits_lanes:
            centred = np.subtract(X, self.centre, out=aligned_empty(*X.shape), casting="same_kind")
            products.multiply_dense(centred, self.weights, scores)
        elif self._is_pruned and sparse.issparse(X):
            products.multiply_pruned(*self._centred_rows(X), *self._packed_weights, scores)
        else:
            return self._multiply_in_float64(X)
        return scores

    def _multiply_in_float64(self, X: Matrix) -> Array:
        return _dense(subtract_centre(X, self.centre) @ self.weights)

    def _centred_rows(self, X: Sparse) -> "PackedRows":
        from manylabel.learners.linear.design import PackedRows

        return PackedRows.of(subtract_centre(X, self.centre) if self._is_centred else X)

    def start_chains(self, X: Matrix, n_labels: int) -> Iterator[ChainState]:
        scores = self.scores(X)
        for first in range(0, self.n_problems, n_labels):
            member = slice(first, first + n_labels)
            yield _LinearChain(scores[:, member], self.link_weights[:, member])

    def follow_chains(
        self, X: Matrix, orders: Array, cuts: Array, truth: Array | None = None
    ) -> Array:
        """One product with X, and then a row of link weights for each positive decision only."""
        if spares_numba(X):
            return super().follow_chains(X, orders, cuts, truth)
        scores = self.scores(X)
        if truth is not None:
            return np.asarray(scores + truth @ self.link_weights)
        expect(
            orders.size == len(cuts) == self.n_problems
            and orders.shape[1] == len(self.link_weights),
            "an order for every chain",
        )
        from manylabel.learners.linear.design import contiguous
        from manylabel.learners.linear.links import add_links

        add_links(scores, self.link_weights, contiguous(orders, np.int64), contiguous(cuts))
        return scores


@dataclass
class _LinearChain:
    scores: Array
    link_weights: Array

    def score(self, label: int) -> Array:
        return self.scores[:, label].copy()

    def reveal(self, label: int, values: Array) -> None:
        self.scores[values] += self.link_weights[label]

    def take(self, rows: Array) -> ChainState:
        return _LinearChain(self.scores[rows], self.link_weights)


def _dense(scores: Matrix) -> Array:
    return np.asarray(scores.toarray() if sparse.issparse(scores) else scores)
