"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from manylabel._core.checks import check_numeric, check_weights
from manylabel._core.cluster import active_client
from manylabel._core.errors import InputError
from manylabel._core.parallel import Result, Shared, Task, count_workers, run_tasks
from manylabel._core.storable import expect
from manylabel._core.types import Array, Matrix
from manylabel.learners.bank import MARGIN_SLOPE, Scorer
from manylabel.learners.problems import Batch


@dataclass(frozen=True)
class Workers:
    """How a method wants its problems run."""

    n_jobs: int | None = None
    verbose: bool = False

    @property
    def count(self) -> int:
        """How many tasks can run at once."""
        client = active_client()
        return (
            count_workers(self.n_jobs) if client is None else sum(client.nthreads().values()) or 1
        )

    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task]
    ) -> Iterator[Result]:
        description = "Fitting" if self.verbose else None
        return run_tasks(function, shared, tasks, n_jobs=self.n_jobs, description=description)


@dataclass(frozen=True)
class Solution:
    """A scorer, the slope from its scores to log-odds, and the problems that did not converge."""

    scorer: Scorer
    slope: float = MARGIN_SLOPE
    unconverged: list[int] = field(default_factory=list)


class Learner(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A built-in learner. It solves whole batches, and is a scikit-learn classifier too."""

    calibrate: bool = False

    @classmethod
    @abstractmethod
    def _solve(
        cls, grid: Sequence[Self], batch: Batch, problems: Array, workers: Workers
    ) -> list[Solution]:
        """Solve ``problems``, none of them constant, once for each setting in ``grid``."""

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Learn one target, a class against the rest. This lets a learner end a pipeline."""
        from manylabel.learners.classes import fit_classes

        X, y = check_numeric(X), np.asarray(y)
        if y.shape != (X.shape[0],):
            raise InputError(
                f"{type(self).__name__} alone learns one class for each of the {X.shape[0]} rows, "
                f"but y has the shape {y.shape}. For many labels, put it in BinaryRelevance."
            )
        if (y != y).any():
            raise InputError("y holds NaN. For unknown labels, use BinaryRelevance.")
        self.classes_, classes = np.unique(y, return_inverse=True)
        self.n_features_in_ = X.shape[1]
        weights = check_weights(sample_weight, len(y))
        self.bank_ = fit_classes(self, X, classes[None], weights, Workers())
        return self

    def predict_proba(self, X: Matrix) -> Array:
        """The probability of each of ``classes_``."""
        check_is_fitted(self)
        return self.bank_.probabilities(X)

    def predict(self, X: Matrix) -> Array:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_fitted_state(self) -> None:
        self.bank_.check_inputs(self.n_features_in_, [len(self.classes_)])
        expect(self.classes_.ndim == 1, "a list of classes")
