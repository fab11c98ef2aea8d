"""Turning what a user names as methods into named, seeded estimators."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import clone

from manylabel._core.errors import InputError, list_names
from manylabel.tuning.recipes import make_estimator

OWN_VALIDATION = "validation"  # As an estimator's `cv`, it stands for the dataset's validation set.


def named_estimators(methods: Any, metric: str, learner: str | None = None) -> dict[str, Any]:
    """``metric`` is what "auto" aims at, and ``learner`` serves the names that give none."""
    if not isinstance(methods, Mapping):
        many = isinstance(methods, Iterable) and not isinstance(methods, str)
        listed = list(methods) if many and not hasattr(methods, "fit") else [methods]
        names = [one if isinstance(one, str) else type(one).__name__ for one in listed]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(
                f"{list_names(repeated)} stands twice among the methods. To compare two settings "
                "of one method, name each in a dict."
            )
        methods = dict(zip(names, listed, strict=True))
    if not methods:
        raise InputError("There is no method to compare.")
    return {str(name): _estimator(one, metric, learner) for name, one in methods.items()}


def seeded(estimator: Any, seed: int) -> Any:
    """A clone in which every ``random_state`` that was None is ``seed``."""
    copy = clone(estimator)
    return copy.set_params(**dict.fromkeys(_parameters(copy, "random_state", None), seed))


def validation_parameters(estimator: Any) -> list[str]:
    """The ``cv`` parameters that ask for the dataset's own validation set."""
    return _parameters(estimator, "cv", OWN_VALIDATION)


def _parameters(estimator: Any, name: str, value: str | None) -> list[str]:
    """The full names of the parameters, at any depth, that have this name and value."""
    return [
        path
        for path, found in estimator.get_params().items()
        if path.rpartition("__")[2] == name and type(found) is type(value) and found == value
    ]


def _estimator(given: Any, metric: str, learner: str | None) -> Any:
    if isinstance(given, str):
        method, _, named = given.partition(":")
        return make_estimator(
            method,
            named or (None if method in ("auto", "mlknn") else learner),
            metric=metric if method == "auto" else None,
            random_state=None,
            n_jobs=None,
            verbose=False,
        )
    if isinstance(given, type) or not all(
        hasattr(given, name) for name in ("fit", "predict", "get_params")
    ):
        raise InputError(
            "A method must be a name such as 'ecc', or an estimator such as BinaryRelevance(), "
            f"not {given!r}."
        )
    return given
