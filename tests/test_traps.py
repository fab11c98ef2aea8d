"""Inputs that break other libraries, where no test of one module already pins the result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import manylabel as ml

X = np.random.default_rng(0).normal(size=(120, 4))
X += np.sign(X)  # A gap around 0, so that each label is one feature's sign beyond doubt.
Y = (X > 0).astype(int)
BINARY_METHODS = [
    ml.BinaryRelevance,
    ml.ClassifierChain,
    ml.EnsembleOfBinaryRelevance,
    ml.EnsembleOfChains,
    ml.MetaStacking,
]
SET_METHODS = [ml.SubsetMapping, ml.LabelPowerset, ml.PrunedSets, ml.EnsembleOfPrunedSets, ml.RAkEL]


@pytest.mark.parametrize("base", [DecisionTreeClassifier(random_state=0), GaussianNB()], ids=str)
@pytest.mark.parametrize("method", [*BINARY_METHODS, *SET_METHODS, ml.CalibratedLabelRanking])
def test_a_constant_label_is_certain_with_a_tree_or_naive_bayes(method, base):
    model = method(base).fit(X, np.column_stack([Y[:, :2], np.zeros(120), np.ones(120)]))
    assert_array_equal(model.predict_proba(X)[:, 2:], [[0, 1]] * 120)
    assert_array_equal(model.predict(X)[:, 2:], [[0, 1]] * 120)


@pytest.mark.parametrize("inference", ["greedy", "beam"])
def test_a_reversed_chain_answers_in_the_order_of_y(inference):
    model = ml.ClassifierChain(order=[3, 2, 1, 0], inference=inference).fit(X, Y)
    assert_array_equal(model.predict(X), Y)
    assert_array_equal(model.predict_proba(X) > 0.5, Y)


@pytest.mark.parametrize("method", [*BINARY_METHODS, ml.CalibratedLabelRanking])
def test_weights_reach_every_binary_problem_without_routing(method):
    ratios = []

    class Recorder(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, sample_weight=None):
            heavy = X[:, 3] > 0
            if 0 < heavy.sum() < len(heavy):
                ratios.append(sample_weight[heavy].mean() / sample_weight[~heavy].mean())
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return np.zeros(len(X), dtype=int)

        def predict_proba(self, X):
            return np.full((len(X), 2), 0.5)

    method(Recorder()).fit(X, Y[:, :3], sample_weight=np.where(X[:, 3] > 0, 100.0, 1))
    assert len(ratios) >= 3
    assert min(ratios) > 30  # A bag may repeat some rows.


def test_rows_without_a_label_are_negatives():
    labels = np.repeat([[1, 0], [0, 1], [0, 0]], [10, 20, 70], axis=0)
    rates = ml.BinaryRelevance().fit(np.zeros((100, 1)), labels).predict_proba([[0]])
    assert rates[0] == pytest.approx([0.1, 0.2], abs=0.01)


def test_an_unknown_label_takes_no_positives_place_in_a_split():
    labels = np.repeat([[1.0], [np.nan], [0.0]], [4, 56, 60], axis=0)
    for seed in range(5):
        folds = ml.MultilabelStratifiedKFold(4, random_state=seed).split(X, labels)
        assert [np.nansum(labels[test]) for _, test in folds] == [1] * 4


def test_an_unknown_label_does_not_lower_the_learned_cardinality():
    labels = Y.astype(float)
    labels[::2, 0] = np.nan
    model = ml.BinaryRelevance(threshold="cardinality").fit(X, labels)
    assert model.predict(X).sum() == pytest.approx(Y.sum(), abs=8)  # As zeros, 30 would be lost.
