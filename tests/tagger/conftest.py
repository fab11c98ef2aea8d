from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manylabel as ml

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def tickets():
    return ml.read_dataset(EXAMPLES / "tickets.csv")


@pytest.fixture(scope="session")
def held_out(tickets):
    return ml.read_dataset(EXAMPLES / "held-out.csv", like=tickets)


@pytest.fixture(scope="session")
def ticket_tagger(tickets):
    return ml.Tagger(ml.BinaryRelevance(ml.Logistic(C=10))).fit(tickets)


@pytest.fixture(scope="session")
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    Y = X @ rng.normal(size=(4, 4)) + rng.normal(size=(60, 4)) > 0.5
    return ml.Dataset(X, Y.astype(int), list("wxyz"), list("abcd"))


@pytest.fixture(scope="session")
def mixed(numbers):
    """A small table with a column of each kind."""
    X = numbers.X
    frame = pd.DataFrame(
        {
            "note": np.where(X[:, 0] > 0, "up", "so low"),
            "side": pd.Categorical(np.where(X[:, 1] > 0, "left", "right")),
            "size": np.where(X[:, 3] > 1.5, np.nan, X[:, 2]),
            "day": pd.date_range("2024-01-01", periods=len(X)),
        }
    )
    return ml.Dataset(frame, numbers.Y, label_names=numbers.label_names)
