"""Replacing rare label sets by their frequent subsets."""

import numpy as np

from manylabel._core.checks import check_count
from manylabel._core.labels import Labels
from manylabel._core.types import Array, Sparse
from manylabel.methods.labelsets import distinct_sets

_SETS_PER_CHUNK = 1024


def prune(
    labels: Labels, rows: Array, min_count: int, n_subsets: int
) -> tuple[Sparse, Array, Array]:
    """The kept sets, and the examples to learn them from: ``rows`` with repeats, and classes."""
    check_count("min_count", min_count)
    check_count("n_subsets", n_subsets, minimum=0)
    sets, counts, set_of_row = distinct_sets(labels.positive[rows], None)
    # The sets are in order of frequency. If none is frequent enough, the most frequent stay.
    n_kept = int(np.count_nonzero(counts >= min(min_count, counts[0])))
    kept = sets[:n_kept]
    classes_of_set = [np.array([number]) for number in range(n_kept)]
    for first in range(n_kept, sets.shape[0], _SETS_PER_CHUNK):
        classes_of_set += _best_subsets(sets[first : first + _SETS_PER_CHUNK], kept, n_subsets)
    classes = [classes_of_set[number] for number in set_of_row]
    return kept, np.repeat(rows, [len(some) for some in classes]), np.concatenate(classes)


def _best_subsets(pruned: Sparse, kept: Sparse, n_subsets: int) -> list[Array]:
    """For each pruned set, its kept non-empty subsets: the larger first, then the more frequent."""
    sizes = np.diff(kept.indptr)
    shared = (pruned.astype(np.int32) @ kept.T).tocoo()
    inside = shared.data == sizes[shared.col]
    owner, subset = shared.row[inside], shared.col[inside]
    subset = subset[np.lexsort([subset, -sizes[subset], owner])]
    ends = np.cumsum(np.bincount(owner, minlength=pruned.shape[0]))
    return [subsets[:n_subsets] for subsets in np.split(subset, ends[:-1])]
