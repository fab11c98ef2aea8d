"""Platt's sigmoid, which turns margins into probabilities."""

import numpy as np

from manylabel._core.types import Array

# A sigmoid may flatten, but not turn over: that would reverse the learner's ranking.
_LEAST_SLOPE = 1e-3


def fit_sigmoid(margins: Array, signed_weights: Array) -> tuple[float, float]:
    """The slope and offset of most likelihood, with Platt's (1999) softened targets."""
    from scipy.optimize import minimize
    from scipy.special import expit

    present = signed_weights != 0
    margins, signed = margins[present].astype(np.float64), signed_weights[present]
    weights = np.abs(signed) / np.abs(signed).mean()
    positives, negatives = np.count_nonzero(signed > 0), np.count_nonzero(signed < 0)
    targets = np.where(signed > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: Array) -> tuple[float, Array]:
        odds = line[0] * margins + line[1]
        errors = weights * (expit(odds) - targets)
        value = weights @ (np.logaddexp(0, odds) - targets * odds)
        return value, np.array([errors @ margins, errors.sum()])

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, offset = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(slope), float(offset)
