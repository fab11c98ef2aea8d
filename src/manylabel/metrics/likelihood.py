"""Logarithmic losses, which read scores as probabilities."""

import numpy as np

from manylabel._core.errors import InputError
from manylabel._core.labels import Labels
from manylabel._core.types import Array
from manylabel.metrics.means import Means
from manylabel.metrics.ranking import row_blocks

LEAST_PROBABILITY = 1e-15


def are_probabilities(scores: Array) -> bool:
    rounding = 1e-6  # A mean of float32 probabilities can pass 1 by this much.
    return bool(scores.min() >= -rounding and scores.max() <= 1 + rounding)


def mean_log_loss(truth: Labels, scores: Array, means: Means) -> float:
    return means.over_cells(_row_losses(truth, scores, LEAST_PROBABILITY))


def capped_log_loss(truth: Labels, scores: Array, means: Means) -> float:
    return means.over_rows(_row_losses(truth, scores, 1 / truth.n_samples))


def _row_losses(truth: Labels, scores: Array, least: float) -> Array:
    if not are_probabilities(scores):
        raise InputError(
            f"A log loss needs probabilities, but the scores run from {scores.min():.3g} to "
            f"{scores.max():.3g}. Use predict_proba, not decision_function."
        )
    losses = np.empty(truth.n_samples)
    for rows in row_blocks(truth):
        block = truth.take(rows)
        positive = block.positive.nonzero()
        likelihood = np.subtract(1.0, scores[rows], dtype=np.float64)
        likelihood[positive] = scores[rows][positive]
        likelihood[block.unknown.nonzero()] = 1.0
        losses[rows] = -np.log(np.clip(likelihood, least, 1.0)).sum(axis=1)
    return losses
