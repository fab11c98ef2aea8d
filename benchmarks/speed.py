"""Fitting and predicting with the linear learners, beside the peers, on one thread.

python -m benchmarks.speed [DATASET ...]
"""

import sys
import tempfile
import warnings
from collections import deque
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

import manylabel as ml
from benchmarks import linear_peers
from benchmarks.datasets import SEVEN, TEN, Task, load
from benchmarks.harness import best_time, data_dir, geometric_mean, print_table, wait_for

PEER_SCRIPT = """
import sys, arff, numpy as np, scipy.sparse as sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
data, rows, columns = arff.load(open(sys.argv[1]), True, return_type=arff.COO)["data"]
table = sparse.csr_array((np.array(data, float), (np.int32(rows), np.int32(columns))))
X, Y = table[:, :-159], table[:, -159:].toarray()
for seed in range(10):
    ClassifierChain(LogisticRegression(max_iter=1000), order="random", random_state=seed).fit(X, Y)
"""


def timed(work: Any, budget: float = 3.0) -> tuple[float, Any]:
    latest = deque(maxlen=1)
    return best_time(lambda: latest.append(work()), budget=budget), latest[0]


def fastest_peer(task: Task, hinge: bool) -> tuple[float, linear_peers.Weights, str]:
    """Two heats on some of the labels weed out the slow peers, and the rest run on all."""
    peers = linear_peers.SQUARED_HINGE if hinge else linear_peers.LOGISTIC
    for n_labels, slack in (2, 3), (12, 1.5):
        some = task.Y[:, np.linspace(0, task.Y.shape[1] - 1, n_labels).astype(int)]
        times = {name: timed(peer(task.X, some), 0.5)[0] for name, peer in peers.items()}
        peers = {name: peers[name] for name in peers if times[name] <= slack * min(times.values())}
    runs = [(*timed(peer(task.X, task.Y)), name) for name, peer in peers.items()]
    return min(runs, key=lambda run: run[0])


def relevance(task: Task, hinge: bool) -> dict[str, Any]:
    """Our time at the default tolerance and at the peer's objective, and the fastest peer's."""
    peer, peer_weights, name = fastest_peer(task, hinge)
    theirs = linear_peers.objectives(peer_weights(), task.X, task.Y, hinge)
    known = np.isfinite(theirs)

    def fit(budget: float = 3.0, **options: float) -> tuple[float, float]:
        """The time, and the share by which the peer's objective lies above ours."""
        method = ml.BinaryRelevance((ml.LinearSVM if hinge else ml.Logistic)(**options))
        seconds, model = timed(lambda: method.fit(task.X, task.Y), budget)
        weights = np.vstack([model.coef_.T, model.intercept_])
        reached = linear_peers.objectives(weights, task.X, task.Y, hinge)
        return seconds, theirs[known].sum() / reached[known].sum() - 1

    loosest = next(tol for tol in 10.0 ** np.arange(0, -9, -1) if fit(0, tol=tol)[1] >= 0)
    (ours, excess), (matched, _) = fit(), fit(tol=loosest)
    return {"ours": ours, "matched": matched, "peer": peer, "name": name, "excess": excess}


def chains(task: Task, one_row: bool) -> dict[str, float]:
    """Ten chains against ten times one of scikit-learn's."""
    model = ml.EnsembleOfChains(random_state=0)
    model.fit(task.X[:50], task.Y[:50]).predict(task.X[:50])  # Compiles, on a first run.
    fit = timed(lambda: model.fit(task.X, task.Y))[0]
    peer = ClassifierChain(LogisticRegression(max_iter=1000), order=model.orders_[0])
    result = {"seconds": fit, "fit": 10 * timed(lambda: peer.fit(task.X, task.Y))[0] / fit}
    for name, rows in {"predict": task.test_X, "one row": task.test_X[:1]}.items():
        if name == "predict" or one_row:
            ours = timed(lambda rows=rows: model.predict(rows))[0]
            result[name] = 10 * timed(lambda rows=rows: peer.predict_proba(rows))[0] / ours
    return result


def on_bibtex() -> list[list[Any]]:
    task, path = load("bibtex"), data_dir() / "bibtex/bibtex-train.arff"
    rows = []
    for name, kind in {"BR": ml.BinaryRelevance, "ECC": ml.EnsembleOfChains}.items():
        one, two = (
            best_time(lambda m=method: m.fit(task.X, task.Y), budget=5)
            for method in (kind(random_state=0), kind(random_state=0, n_jobs=2))
        )
        rows.append([f"{name} fit, two threads against one", one / two])
    with tempfile.TemporaryDirectory() as folder:
        train = "-m", "manylabel", "train", path, "--method=ecc", "--jobs=1", "-o", f"{folder}/m"
        ours = min(wait_for(*train) for _ in range(2))
    name = f"the whole `train --method ecc` process ({ours:.1f} s) against a script"
    return [*rows, [name, wait_for("-c", PEER_SCRIPT, path) / ours]]


def means(ratios: dict[str, float]) -> list[float | str]:
    return [
        geometric_mean(ratios[name] for name in names) if set(names) <= set(ratios) else "-"
        for names in (SEVEN, TEN)
    ]


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    summary, fastest_relevance = {}, {}
    for title, hinge in {"BR fit, logistic": False, "BR fit, squared hinge": True}.items():
        results = {name: relevance(load(name), hinge) for name in names}
        summary[title] = {name: r["peer"] / r["ours"] for name, r in results.items()}
        matched = {name: r["peer"] / r["matched"] for name, r in results.items()}
        summary[f"{title}, at the peer's objective"] = matched
        fastest_relevance = fastest_relevance or {name: r["peer"] for name, r in results.items()}
        header = ["dataset", "seconds", "fastest peer", "times faster"]
        header += ["peer's objective", "times faster at that objective"]
        rows = [
            [name, r["ours"], r["name"], summary[title][name], f"{r['excess']:+.0e}", matched[name]]
            for name, r in results.items()
        ]
        print_table(title, header, rows)

    results = {name: chains(load(name), name == "bibtex") for name in names}
    columns = {
        "ECC fit": {name: r["fit"] for name, r in results.items()},
        "ECC predict": {name: r["predict"] for name, r in results.items()},
        "ECC fit against the peer's BR": {
            name: fastest_relevance[name] / r["seconds"] for name, r in results.items()
        },
    }
    rows = [
        [name, results[name]["seconds"], *(c[name] for c in columns.values())] for name in names
    ]
    print_table("Ten chains, times faster", ["dataset", "fit seconds", *columns], rows)
    rows = [[title, *means(ratios)] for title, ratios in (summary | columns).items()]
    print_table("Geometric means", ["work", "first seven", "all ten"], rows)
    if "bibtex" in names:
        rows = [["ECC, one row's prediction", results["bibtex"]["one row"]], *on_bibtex()]
        print_table("On bibtex", ["work", "times faster"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or TEN)
