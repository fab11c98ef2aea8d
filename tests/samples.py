"""Small seeded problems for tests of estimators."""

import numpy as np


def make_problem(n_samples=120, n_features=6, n_labels=4, seed=0):
    """Noisy labels that depend on X and on each other."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    shared = rng.normal(size=(n_samples, 1))
    margins = X @ rng.normal(size=(n_features, n_labels)) + shared
    return X, (margins + rng.normal(size=margins.shape) > 0.7).astype(np.int64)
