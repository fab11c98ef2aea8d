"""Building an estimator from short names, as the command line and `compare` give them."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import manylabel
from manylabel._core.errors import InputError, check_choice
from manylabel._core.types import Seed
from manylabel.methods.registry import LEARNERS, METHODS

AUTO = "auto"


def make_estimator(
    method: str,
    learner: str | None = None,
    *,
    metric: str | None = None,
    params: Mapping[str, Any] | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """The named method on the named learner. With a ``metric``, its decision is tuned for that."""
    common = {"random_state": random_state, "n_jobs": n_jobs, "verbose": verbose}
    name = METHODS.get(check_choice("The method", method, [AUTO, *METHODS]), "AutoClassifier")
    estimator = getattr(manylabel, name)(**common)
    if learner is not None:
        if "estimator" not in estimator.get_params():
            raise InputError(f"The method {method!r} takes no learner.")
        kind = LEARNERS[check_choice("The learner", learner, LEARNERS)]
        estimator.set_params(estimator=getattr(manylabel, kind)())
    if metric is not None and method == AUTO:
        estimator.set_params(metric=metric)
    elif metric is not None:
        estimator = manylabel.TunedDecision(estimator, metric=metric, **common)
    return estimator.set_params(**spell_out(estimator, params or {}))


def spell_out(estimator: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """``params`` under their full names: "C" becomes "estimator__C". The outermost one is meant."""
    if "estimator" in params:  # Other names may be those of the new base.
        estimator = copy(estimator).set_params(estimator=params["estimator"])
    known = sorted(estimator.get_params(), key=lambda name: -name.count("__"))
    full_name = {name.rpartition("__")[2]: name for name in known}
    return {
        name
        if "__" in name
        else full_name[check_choice("A parameter", name, sorted(full_name))]: value
        for name, value in params.items()
    }
