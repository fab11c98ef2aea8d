"""Rising maps from each label's scores to its probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from manylabel._core.labels import Labels
from manylabel._core.storable import expect, expect_array, storable
from manylabel._core.types import Array
from manylabel.decision.held_out import HeldOut
from manylabel.decision.regression import Cells, fit_label_offsets, fit_logistic

SOFTNESSES = (1e-12, 1e-3, 0.02, 0.06, 0.2, 100.0)
LABEL_SPREADS = (0.15, 0.5)  # How far a label's stretch and shift are expected to stray.
_SOFTNESS_CELLS = 30_000
_LEAST_SLOPE = 1e-3  # Even scores without any sign of worth keep their order.
_CERTAIN = 1e3  # Log-odds whose probability is exactly 1 in float64.


def soft_logit(scores: Array, softness: float) -> Array:
    """A rising map of any score to something like log-odds.

    With little softness this is the logit. More of it flattens the ends, as vote shares of exactly
    0 and 1 need, and a great deal gives a straight line, as margins need.
    """
    curve = np.arcsinh(scores / softness) - np.arcsinh((1 - scores) / softness)
    return np.asarray(curve * max(softness, 1.0))


def choose_softness(cells: Cells, scores: Array) -> float:
    """The softness under which one sigmoid fits the sampled ``scores`` best."""
    few, places = cells.thinned(_SOFTNESS_CELLS)
    losses = [fit_logistic(few, [soft_logit(scores[places], soft)]).loss for soft in SOFTNESSES]
    return SOFTNESSES[np.argmin(losses)]


@storable
@dataclass(frozen=True)
class Sigmoids:
    """``expit(slope * soft_logit(score) + intercept)``; with no softness, of the score itself."""

    slopes: Array
    intercepts: Array
    softness: float | None

    def __post_init__(self) -> None:
        expect_array("slopes", self.slopes, (None,))
        expect_array("intercepts", self.intercepts, self.slopes.shape)
        expect(self.softness is None or 0 < self.softness < np.inf, "a positive softness")

    def fits(self, n_labels: int) -> bool:
        return len(self.slopes) == n_labels

    def __call__(self, scores: Array) -> Array:
        scores = np.asarray(scores, dtype=np.float64)
        inputs = scores if self.softness is None else soft_logit(scores, self.softness)
        return np.asarray(expit(inputs * self.slopes + self.intercepts))


def label_shares(labels: Labels, weights: Array | None) -> Array:
    """The share of each label's known cells that are true: exactly 0 or 1 if it is constant."""
    weights = np.ones(labels.n_samples) if weights is None else weights
    true, known = weights @ labels.positive, weights.sum() - weights @ labels.unknown
    counted = (weights > 0).astype(float)
    varies = counted @ labels.positive + counted @ labels.unknown < counted.sum()
    return np.asarray(np.divide(true, known, out=np.sign(true), where=varies))


def learn_sigmoids(held_out: HeldOut, shares: Array) -> Sigmoids:
    """Calibrate scores of any kind. ``shares`` are the `label_shares` of all the training rows."""
    cells = Cells.sample(held_out)
    scores = cells.of(held_out.scores)
    softness = choose_softness(cells, scores) if len(cells) else 1.0
    return Sigmoids(*fit_sigmoids(cells, soft_logit(scores, softness), shares), softness)


def fit_sigmoids(cells: Cells, inputs: Array, shares: Array) -> tuple[Array, Array]:
    """Slopes and intercepts: a common sigmoid, from which labels depart as their cells justify."""
    priors = logit(np.clip(shares, 1e-9, 1 - 1e-9))
    slopes, intercepts = np.zeros(len(shares)), priors
    if len(cells):
        # Regularised models overrate rare labels or underrate them, in step with their rarity.
        common = fit_logistic(cells, [inputs, priors[cells.labels]])
        if common.slopes[0] > 0:
            stretch, shift = fit_label_offsets(cells, common.log_odds, len(shares), LABEL_SPREADS)
            slopes = stretch * common.slopes[0]
            intercepts = stretch * (common.slopes[1] * priors + common.intercept) + shift
        slopes = np.maximum(slopes, _LEAST_SLOPE / max(inputs.std(), 1.0))
    is_constant = (shares == 0) | (shares == 1)
    slopes[is_constant] = 0
    return slopes, np.where(is_constant, _CERTAIN * np.sign(priors), intercepts)


@storable
@dataclass(frozen=True)
class IsotonicCurves:
    """For each label, straight lines through rising points ``[scores, probabilities]``."""

    points: list[Array]

    def __post_init__(self) -> None:
        for points in self.points:
            expect_array("points", points, (2, None))
            expect(points.size and (np.diff(points) >= 0).all(), "rising points")
            expect(points[1, 0] >= 0 and points[1, -1] <= 1, "probabilities between 0 and 1")

    def fits(self, n_labels: int) -> bool:
        return len(self.points) == n_labels

    def __call__(self, scores: Array) -> Array:
        pairs = zip(scores.T, self.points, strict=True)
        return np.column_stack([np.interp(column, *points) for column, points in pairs])


def learn_isotonic_curves(held_out: HeldOut, shares: Array) -> IsotonicCurves:
    """Fit each label's best rising curve, of any shape. That needs hundreds of positives."""
    from sklearn.isotonic import IsotonicRegression

    points = []
    for (scores, truth, weights), share in zip(held_out.columns(), shares, strict=True):
        if len(np.unique(truth[weights > 0])) < 2:
            points.append(np.array([[0.0], [share]]))
        else:
            curve = IsotonicRegression().fit(scores.astype(float), truth.astype(float), weights)
            points.append(np.array([curve.X_thresholds_, np.clip(curve.y_thresholds_, 0, 1)]))
    return IsotonicCurves(points)
