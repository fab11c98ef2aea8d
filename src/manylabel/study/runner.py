"""Running a comparison's cells: here, in child processes or on a cluster, and never twice."""

import secrets
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from manylabel._core.parallel import run_tasks
from manylabel.data.dataset import Dataset
from manylabel.study.cells import FAILED, TIMED_OUT, Outcome, Settings, run_cell
from manylabel.study.fingerprint import fingerprint, software_fingerprint
from manylabel.study.isolation import ChildError, ChildTimeoutError, call_in_child, stop_children
from manylabel.study.protocols import Fold
from manylabel.study.store import CellStore

_this_thread = threading.local()


class Cell(NamedTuple):
    dataset: str
    method: str
    fold: int


@dataclass(frozen=True)
class Plan:
    """All that the cells need. On a cluster it travels to each worker once."""

    datasets: Mapping[str, Dataset]
    folds: Mapping[str, Sequence[Fold]]
    estimators: Mapping[str, Sequence[Any]]  # For each method, one for each fold's number.
    settings: Settings
    timeout: float | None

    def cells(self) -> list[Cell]:
        return [
            Cell(dataset, method, fold)
            for dataset, folds in self.folds.items()
            for method in self.estimators
            for fold in range(len(folds))
        ]

    def keys(self) -> dict[Cell, str]:
        """For each cell, a digest of all that its result depends on, which its name does not."""
        shared = fingerprint(software_fingerprint(), self.settings)
        data = {
            name: fingerprint(one.X, one.Y, list(one.label_names))
            for name, one in self.datasets.items()
        }
        folds = {name: [fingerprint(one) for one in all_] for name, all_ in self.folds.items()}
        methods = {
            name: [fingerprint(one) for one in all_] for name, all_ in self.estimators.items()
        }
        return {
            cell: fingerprint(
                shared,
                data[cell.dataset],
                folds[cell.dataset][cell.fold],
                methods[cell.method][cell.fold],
            )
            for cell in self.cells()
        }


def run_plan(
    plan: Plan, store: CellStore | None, *, n_jobs: int | None, verbose: bool
) -> tuple[dict[Cell, Outcome], int]:
    """Every cell's outcome, in order, and how many of them came from the store."""
    keys = plan.keys() if store else {}
    stored = {cell: store.load(key, plan.timeout) for cell, key in keys.items() if store}
    outcomes = {cell: outcome for cell, outcome in stored.items() if outcome}
    n_reused = len(outcomes)
    pending = [cell for cell in plan.cells() if cell not in outcomes]
    run = _this_thread.run = secrets.token_hex(8)
    finishing = run_tasks(
        _run,
        (plan, run),
        pending,
        n_jobs=n_jobs,
        description="Comparing" if verbose else None,
        ordered=False,
    )
    try:
        with closing(cast(Generator[Any], finishing)):
            for cell, outcome in finishing:
                outcomes[cell] = outcome
                if store:
                    store.save(keys[cell], cell, outcome, plan.timeout)
    finally:
        stop_children(run)
    return {cell: outcomes[cell] for cell in plan.cells()}, n_reused


def _run(shared: tuple[Plan, str], cell: Cell) -> tuple[Cell, Outcome]:
    plan, run = shared
    arguments = (
        plan.estimators[cell.method][cell.fold],
        plan.datasets[cell.dataset],
        plan.folds[cell.dataset][cell.fold],
        plan.settings,
    )
    # On the caller's own thread a cell is alone, and needs a process only to be stopped in.
    if getattr(_this_thread, "run", None) == run and plan.timeout is None:
        return cell, run_cell(*arguments)
    try:
        return cell, call_in_child(run_cell, *arguments, owner=run, timeout=plan.timeout)
    except ChildError as error:
        status = TIMED_OUT if isinstance(error, ChildTimeoutError) else FAILED
        return cell, Outcome(status, str(error))
