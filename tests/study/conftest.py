import numpy as np
import pytest

from manylabel import Dataset


@pytest.fixture
def make_dataset():
    """A small learnable dataset, with features far from the standard scale."""

    def make(seed=0, n_rows=90, name="dataset"):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, 4))
        Y = (X[:, :3] + rng.normal(size=(n_rows, 3)) > 0.3).astype(np.int64)
        return Dataset(X * [1, 10, 100, 1] + 5, Y, name=name)

    return make
