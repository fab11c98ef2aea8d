"""Measures on predicted sets, in time and memory linear in the number of positive cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manylabel._core.labels import Labels
from manylabel._core.types import Array, Sparse
from manylabel.metrics.conventions import Convention, warn_left_out

AVERAGES = ("samples", "macro", "micro")


@dataclass(frozen=True)
class Ratio:
    """``hits / (hits + miss_cost * misses + alarm_cost * false_alarms)``.

    Precision, recall, every F-beta and the Jaccard index are this ratio with different costs.
    """

    miss_cost: float
    alarm_cost: float

    @classmethod
    def fbeta(cls, beta: float) -> "Ratio":
        alarm_cost = 1 / (1 + beta * beta)
        return cls(1 - alarm_cost, alarm_cost)

    def __call__(self, hits: Array, true: Array | float, predicted: Array | float) -> Array:
        """The ratio for counts of hits, true cells and predicted cells; 0 without a hit."""
        total = hits + self.miss_cost * (true - hits) + self.alarm_cost * (predicted - hits)
        ratio: Array = hits / np.where(total > 0, total, 1.0)
        return ratio


RATIOS = {
    "precision": Ratio(0.0, 1.0),
    "recall": Ratio(1.0, 0.0),
    "f1": Ratio.fbeta(1.0),
    "jaccard": Ratio(1.0, 1.0),
}


@dataclass(frozen=True)
class Counts:
    """Known cells, for each row or for each label."""

    hits: Array
    true: Array
    predicted: Array
    measured: Array  # Whether there is any known cell.

    @property
    def errors(self) -> Array:
        errors: Array = self.true + self.predicted - 2 * self.hits
        return errors

    @property
    def empty(self) -> Array:
        empty: Array = self.true + self.predicted == 0
        return empty


class Confusion:
    """True and predicted sets side by side. Every set measure shares its counts."""

    def __init__(self, truth: Labels, predicted: Sparse, weights: Array | None = None) -> None:
        if truth.has_unknown:
            predicted = predicted - predicted.multiply(truth.unknown)
            predicted.eliminate_zeros()
        self.truth = truth
        self._weights = np.ones(truth.n_samples) if weights is None else weights
        self._cells = truth.positive.multiply(predicted).tocsr(), truth.positive, predicted

    @cached_property
    def rows(self) -> Counts:
        hits, true, predicted = (np.diff(cells.indptr).astype(float) for cells in self._cells)
        return Counts(hits, true, predicted, known_in_rows(self.truth) > 0)

    @cached_property
    def labels(self) -> Counts:
        hits, true, predicted = (self._weights @ cells for cells in self._cells)
        counted = (self._weights > 0).astype(float)
        return Counts(hits, true, predicted, counted @ self.truth.unknown < counted.sum())

    def ratio(self, ratio: Ratio, average: str, convention: Convention) -> float:
        is_jaccard = ratio == RATIOS["jaccard"]
        if_empty = convention.empty_jaccard if is_jaccard else convention.empty_fscore
        if average == "samples":
            rows = self.rows
            values = np.where(rows.empty, if_empty, ratio(rows.hits, rows.true, rows.predicted))
            return mean_over_rows(values, self.truth, self._weights)
        labels = self.labels
        if average == "macro":
            kept = ~self._left_out(convention)
            return float(self.by_label(ratio, convention)[kept].mean()) if kept.any() else if_empty
        if labels.empty.all():
            return if_empty
        return float(ratio(labels.hits.sum(), labels.true.sum(), labels.predicted.sum()))

    def by_label(self, ratio: Ratio, convention: Convention) -> Array:
        """Each label's ratio, or NaN where the macro average leaves the label out."""
        labels = self.labels
        values = ratio(labels.hits, labels.true, labels.predicted)
        values[labels.empty] = convention.absent_label or 0.0
        return np.where(self._left_out(convention), np.nan, values)

    def hamming_loss(self) -> float:
        return mean_over_cells(self.rows.errors, self.truth, self._weights)

    def subset_accuracy(self) -> float:
        return mean_over_rows(self.rows.errors == 0, self.truth, self._weights)

    def warn_left_out(self, convention: Convention) -> None:
        reason = "that are never true and never predicted"
        warn_left_out(self.truth, self._left_out(convention), "the macro averages", reason)

    def _left_out(self, convention: Convention) -> Array:
        return self.labels.empty if convention.absent_label is None else ~self.labels.measured


def known_in_rows(truth: Labels) -> Array:
    """How many of each row's cells are known."""
    known: Array = truth.n_labels - np.diff(truth.unknown.indptr).astype(np.int64)
    return known


def mean_over_rows(values: Array, truth: Labels, weights: Array | None) -> float:
    """The weighted mean of a value for each row, without the rows that are wholly unknown."""
    counted = (known_in_rows(truth) > 0) * (1.0 if weights is None else weights)
    return _divide((values * counted).sum(), counted.sum())


def mean_over_cells(row_sums: Array, truth: Labels, weights: Array | None) -> float:
    """The weighted mean of a value for each known cell, given its sum in each row."""
    scale = 1.0 if weights is None else weights
    return _divide((row_sums * scale).sum(), (known_in_rows(truth) * scale).sum())


def _divide(total: float, count: float) -> float:
    return float(total / count) if count else np.nan
