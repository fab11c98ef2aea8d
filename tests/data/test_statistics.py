from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from manylabel import InputError, describe, fetch_dataset

# Rows, labels, cardinality and distinct sets as MULAN publishes them, and the dependency.
PUBLISHED = {
    "emotions": (593, 6, 1.868, 27, 0.278),
    "scene": (2407, 6, 1.074, 15, 0.114),
    "yeast": (2417, 14, 4.237, 198, 0.254),
    "medical": (978, 45, 1.245, 94, 0.182),
    "enron": (1702, 53, 3.378, 753, 0.121),
    "tmc2007": (28596, 22, 2.158, 1341, 0.103),
    "bibtex": (7395, 159, 2.402, 2856, 0.146),
    "delicious": (16105, 983, 19.020, 15806, 0.1115),  # numpy.corrcoef gives 0.11148.
}
shapes = st.tuples(st.integers(1, 12), st.integers(1, 5))


@pytest.mark.parametrize("name", PUBLISHED)
def test_real_datasets_have_their_published_statistics(name, data_dir, monkeypatch):
    monkeypatch.setenv("MANYLABEL_MIRROR", "none:")  # What is not cached fails, off the network.
    found = describe(fetch_dataset(name, data_home=data_dir))
    keys = ("n_samples", "n_labels", "cardinality", "distinct_labelsets", "dependency")
    assert [found[key] for key in keys] == pytest.approx(PUBLISHED[name], abs=0.0005)


@given(arrays(float, shapes, elements=st.sampled_from([0, 0, 1, 1, np.nan]), fill=st.nothing()))
def test_dependency_is_the_weighted_correlation_of_known_cells(Y):
    total = weight = 0
    for first, second in combinations(Y.T, 2):
        known = ~np.isnan(first + second)
        first, second = first[known], second[known]
        weight += (together := first @ second)
        if together and first.std() and second.std():
            total += together * abs(np.corrcoef(first, second)[0, 1])
    assert describe(Y)["dependency"] == pytest.approx(total / weight if weight else 0)


@given(arrays(int, shapes, elements=st.integers(0, 1), fill=st.nothing()).filter(np.any))
def test_the_other_statistics_follow_their_definitions(Y):
    counts = Y.sum(axis=0)
    ratios = counts.max() / np.maximum(counts, 1)
    in_rows = [ratios[row == 1] for row in Y]
    found = describe(sparse.csr_array(Y))
    assert found["cardinality"] == pytest.approx(Y.sum(axis=1).mean())
    assert found["density"] == pytest.approx(Y.mean())
    assert found["distinct_labelsets"] == len(np.unique(Y, axis=0))
    assert found["mean_imbalance_ratio"] == pytest.approx(ratios[counts > 0].mean())
    scumble = sum(1 - stats.gmean(row) / row.mean() for row in in_rows if row.size) / len(Y)
    assert found["scumble"] == pytest.approx(scumble, abs=1e-12)


def test_unknown_cells_are_not_counted_as_zeros():
    assert describe([[1, 0], [np.nan, 1]])["cardinality"] == 1.5


def test_no_rows_are_refused():
    with pytest.raises(InputError, match="no rows"):
        describe(np.zeros((0, 2)))
