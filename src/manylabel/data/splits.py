"""Stratified cross-validation, as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from manylabel._core.checks import check_count, count_rows, make_rng
from manylabel._core.errors import InputError
from manylabel._core.labels import check_labels
from manylabel._core.types import Array, Matrix, Seed
from manylabel.data.dataset import Dataset
from manylabel.data.parts import stratified_split as stratified_split
from manylabel.data.stratification import assign_parts, sizes_of_shares


class MultilabelStratifiedKFold(BaseCrossValidator):  # type: ignore[misc]
    """Folds that each have their share of every label, and differ in size by one row at most.

    Parameters
    ----------
    n_splits : int
    shuffle : bool
        Whether each call without a ``random_state`` draws other folds. Rows are never dealt
        in their given order.
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> Y = np.array([[1, 0]] * 3 + [[1, 1]] * 3 + [[0, 0]] * 3)
    >>> folds = MultilabelStratifiedKFold(3, random_state=0)
    >>> [Y[test].sum(axis=0).tolist() for _, test in folds.split(Y, Y)]
    [[2, 1], [2, 1], [2, 1]]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Seed = None):
        self.n_splits = check_count("n_splits", n_splits, minimum=2)
        self.shuffle = shuffle
        self.random_state = random_state

    def split(
        self, X: Matrix, y: Matrix = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the training rows and the test rows of each fold.

        ``y`` may be dense, sparse or a frame, and its NaN cells play no part. It is not needed
        if ``X`` is a `Dataset`. No group crosses folds, whose sizes may then differ.
        """
        labels = check_labels(X.Y if y is None and isinstance(X, Dataset) else y)
        n_rows = labels.n_samples
        if X is not None and count_rows(X) != n_rows:
            raise InputError(f"X has {count_rows(X)} rows, but Y has {n_rows}.")
        if n_rows < self.n_splits:
            raise InputError(f"{n_rows} rows are too few for {self.n_splits} folds.")
        rng = make_rng(0 if self.random_state is None and not self.shuffle else self.random_state)
        sizes = sizes_of_shares([1] * self.n_splits, n_rows)
        folds = assign_parts(labels.positive, sizes, rng, groups)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def get_n_splits(self, X: Matrix = None, y: Matrix = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits
