import json
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import manylabel as ml

NEXT_WEEK = Path(__file__).parents[2] / "examples" / "next-week.csv"

SCRIPT = """
import sys
from manylabel.cli.main import app

app(["predict", *sys.argv[1:], "--scores", "--json"], standalone_mode=False)
slow = {"scipy.stats", "scipy.special", "scipy.sparse.linalg", "numpy.f2py", "numba"}
if sys.modules["sklearn"].__version__.startswith("1.7."):  # It uses SciPy while it is imported.
    slow = {"scipy.stats", "numba"}
assert not (loaded := slow & set(sys.modules)), loaded

# Whatever did get a stand-in still works, and so does a model that needs those packages.
import scipy
for module in list(sys.modules.values()):
    if module.__name__.startswith("sklearn") and "special" in vars(module):
        assert module.special.expit(0) == 0.5
assert scipy.stats.rankdata([5, 1]).tolist() == [2, 1]
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import QuantileTransformer
normal = QuantileTransformer(n_quantiles=4, output_distribution="normal")
X = normal.fit_transform([[0], [1], [2], [9]])
assert GaussianNB().fit(X, [0, 0, 1, 1]).predict_proba(X).argmax(axis=1).tolist() == [0, 0, 1, 1]

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
X = np.array([[1.0, 0], [0, 2], [3, 1], [0, 0]])
for model, fitted in (Ridge(tol=1e-9), "coef_"), (PCA(1), "singular_values_"):  # cg, LinearOperator
    both = [getattr(model.fit(x, X[:, 0]), fitted) for x in (X, scipy.sparse.csr_array(X))]
    np.testing.assert_allclose(*both)
"""


@pytest.mark.parametrize(
    "estimator",
    [
        ml.ClassifierChain(ml.Logistic(C=10)),
        ml.TunedDecision(ml.BinaryRelevance(ml.KernelLeastSquares()), cv=2),
    ],
    ids=["linear", "kernel"],
)
def test_a_few_rows_get_the_same_scores_without_the_slow_packages(estimator, tickets, tmp_path):
    tagger = ml.Tagger(estimator).fit(tickets.take(slice(150)))
    tagger.save(tmp_path / "m")
    command = [sys.executable, "-c", SCRIPT, tmp_path / "m", NEXT_WEEK]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    scores = [list(row.values())[2:] for row in json.loads(ended.stdout)["predictions"]]
    new = ml.read_dataset(NEXT_WEEK, like=tickets)
    assert_allclose(scores, tagger.predict_proba(new), atol=1e-5)
