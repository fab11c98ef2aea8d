"""Other libraries' binary relevance, at C = 1 and their own default tolerances.

Each function takes X and Y, prepares them as its library wants, and returns the work to time.
That returns weights of shape (n_features + 1, n_labels), intercept last, if the library shows them.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from libmultilabel.linear import train_1vsrest
from napkinxc.models import BR
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

Fit = Callable[[], np.ndarray | None]


def _scikit_learn(estimator: Any, X: Any, Y: np.ndarray) -> Fit:
    def fit() -> np.ndarray:
        models = [clone(estimator).fit(X, y) for y in Y.T]
        return np.column_stack([np.append(m.coef_, m.intercept_) for m in models])

    return fit


def _libmultilabel(solver: int, X: Any, Y: np.ndarray) -> Fit:
    X, Y = sparse.csr_matrix(X, dtype=float), sparse.csr_matrix(Y)

    def fit() -> np.ndarray:
        model = train_1vsrest(Y, X, False, f"-s {solver} -c 1 -B 1 -m 1 -q", verbose=False)
        return np.asarray(model.weights)

    return fit


def _napkinxc(solver: str, X: Any, Y: np.ndarray) -> Fit:
    X, sets = sparse.csr_matrix(X, dtype=np.float32), [np.flatnonzero(y).tolist() for y in Y]

    def fit() -> None:
        options = {"liblinear_solver": solver, "liblinear_c": 1, "weights_threshold": 0}
        with tempfile.TemporaryDirectory() as folder:
            BR(folder, norm=False, threads=1, verbose=0, **options).fit(X, sets)

    return fit


LOGISTIC = {
    "scikit-learn lbfgs": partial(_scikit_learn, LogisticRegression(max_iter=1000)),
    "scikit-learn liblinear": partial(_scikit_learn, LogisticRegression(solver="liblinear")),
    "LibMultiLabel primal": partial(_libmultilabel, 0),
    "LibMultiLabel dual": partial(_libmultilabel, 7),
    "napkinXC primal": partial(_napkinxc, "L2R_LR"),
    "napkinXC dual": partial(_napkinxc, "L2R_LR_DUAL"),
}
SQUARED_HINGE = {
    "scikit-learn": partial(_scikit_learn, LinearSVC()),
    "LibMultiLabel primal": partial(_libmultilabel, 2),
    "LibMultiLabel dual": partial(_libmultilabel, 1),
    "napkinXC primal": partial(_napkinxc, "L2R_L2LOSS_SVC"),
    "napkinXC dual": partial(_napkinxc, "L2R_L2LOSS_SVC_DUAL"),
}


def objectives(weights: np.ndarray, X: Any, Y: np.ndarray, hinge: bool) -> np.ndarray:
    """Each label's objective in float64, with no penalty on the intercept."""
    weights = weights.astype(np.float64)
    agreement = (2 * Y - 1) * (X @ weights[:-1] + weights[-1])
    losses = np.maximum(1 - agreement, 0) ** 2 if hinge else np.logaddexp(0, -agreement)
    return losses.sum(axis=0) + (weights[:-1] ** 2).sum(axis=0) / 2
