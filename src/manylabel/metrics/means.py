"""Weighted means that leave unknown cells out."""

from functools import cached_property

import numpy as np

from manylabel._core.labels import Labels
from manylabel._core.types import Array


class Means:
    """Turns a value for each row into a mean over rows, or over cells."""

    def __init__(self, truth: Labels, weights: Array | None) -> None:
        self.known_in_row = truth.n_labels - np.diff(truth.unknown.indptr)
        self.weights = (self.known_in_row > 0) * (1.0 if weights is None else weights)
        self._total = float(self.weights.sum())
        self._unknown = truth.unknown

    @cached_property
    def unknown_labels(self) -> Array:
        """Whether each label is unknown in every row that counts."""
        counted = (self.weights > 0).astype(float)
        return np.asarray(counted @ self._unknown == counted.sum())

    def over_rows(self, values: Array) -> float:
        return _divide((values * self.weights).sum(), self._total)

    def over_cells(self, row_sums: Array) -> float:
        return _divide(row_sums @ self.weights, self.known_in_row @ self.weights)


def _divide(total: Array, count: Array | float) -> float:
    return float(total / count) if count else np.nan
