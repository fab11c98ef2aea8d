"""The ``cv`` parameter."""

from numbers import Integral
from typing import Any

import numpy as np

from manylabel._core.errors import InputError
from manylabel._core.labels import Labels
from manylabel._core.types import Array, Seed
from manylabel.data.splits import MultilabelStratifiedKFold


def make_folds(
    cv: Any, labels: Labels, random_state: Seed = None, groups: Any = None
) -> list[tuple[Array, Array]]:
    """Training and held-out rows from a number of stratified folds, a splitter, or such a list."""
    rows = np.arange(labels.n_samples)
    if isinstance(cv, Integral):
        cv = MultilabelStratifiedKFold(int(cv), random_state=random_state).split(
            rows, labels, groups
        )
    elif hasattr(cv, "get_n_splits"):
        cv = cv.split(rows, labels.toarray(), groups)
    try:
        folds = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in cv]
    except (TypeError, ValueError, IndexError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"cv must be a number of folds, a splitter, or pairs of row numbers ({error})."
        ) from None
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError("Every fold of cv needs some training rows and some held-out rows.")
    return folds
