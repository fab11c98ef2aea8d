import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import manylabel as ml
from tests.samples import make_problem

X, Y = make_problem()


class Recorder(ClassifierMixin, BaseEstimator):
    """Keeps what it was fitted on. It has neither probabilities nor margins."""

    def fit(self, X, y):
        self.X_, self.classes_ = X, np.unique(y)
        return self

    def predict(self, X):
        return np.ones(len(X), int)


def seen_by(model):
    return [fit.classifier.X_ for fit in model.bank_.scorer.clones]


def test_a_chain_joins_its_labels_to_a_frame():
    frame = pd.DataFrame({"name": [f"row {row}" for row in range(120)]}, index=np.arange(120)[::-1])
    model = ml.ClassifierChain(Recorder(), order=[3, 2, 1, 0]).fit(frame, Y)
    assert_array_equal(seen_by(model)[0].iloc[:, 1:], Y[:, [3, 2, 1]])
    assert model.predict(frame).all()


def test_bootstrap_rows_are_repeated_and_unknown_rows_absent():
    labels = Y.astype(float)
    labels[:60, 0] = np.nan
    model = ml.EnsembleOfBinaryRelevance(
        Recorder(), max_samples=1.0, bootstrap=True, random_state=0
    )
    partly_known, known = seen_by(model.fit(np.arange(120)[:, None], labels))[:2]
    assert len(known) == 120 > len(np.unique(known))
    assert_array_equal(partly_known, known[known[:, 0] >= 60])


def test_a_supervised_transformer_sees_each_binary_target():
    pipeline = make_pipeline(SelectKBest(k=2), LogisticRegression())
    expected = [pipeline.fit(X, y).predict_proba(X)[:, 1] for y in Y.T]
    assert_allclose(ml.BinaryRelevance(pipeline).fit(X, Y).predict_proba(X).T, expected)


def test_margins_and_vote_shares_pass_through_exactly():
    margins = ml.BinaryRelevance(SVC()).fit(X, Y).decision_function(X)
    assert_array_equal(margins[:, 2], SVC().fit(X, Y[:, 2]).decision_function(X))
    shares = ml.BinaryRelevance(KNeighborsClassifier()).fit(X, Y).predict_proba(X)
    assert_array_equal(shares[:, 2], KNeighborsClassifier().fit(X, Y[:, 2]).predict_proba(X)[:, 1])


def test_weights_that_a_base_cannot_take_are_refused():
    with pytest.raises(ml.InputError, match="KNeighborsClassifier does not take sample_weight"):
        ml.BinaryRelevance(KNeighborsClassifier()).fit(X, Y, np.ones(120))


@pytest.mark.parametrize("estimator", [LinearRegression(), LogisticRegression, ml.Logistic, "svm"])
@pytest.mark.parametrize("method", [ml.BinaryRelevance, ml.LabelPowerset])
def test_what_is_no_classifier_is_refused(method, estimator):
    with pytest.raises(ml.InputError, match="estimator must be"):
        method(estimator).fit(X, Y)


@pytest.mark.parametrize("method", [ml.BinaryRelevance, ml.ClassifierChain])
def test_partial_fit_in_parts_equals_one_fit(method):
    order = np.argsort(Y[:, 0], kind="stable")  # The first label starts out constant.
    model = method(GaussianNB()).partial_fit(X[order[:30]], Y[order[:30]])
    assert not model.predict_proba(X)[:, 0].any()
    for rows in np.array_split(order[30:], 3):
        model.partial_fit(X[rows], Y[rows])
    expected = method(GaussianNB()).fit(X, Y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    with pytest.raises(ml.InputError, match="3 labels"):
        model.partial_fit(X, Y[:, :3])


def test_partial_fit_exists_only_where_the_base_has_it():
    assert hasattr(ml.ClassifierChain(SGDClassifier()), "partial_fit")
    assert not hasattr(ml.ClassifierChain(), "partial_fit")
