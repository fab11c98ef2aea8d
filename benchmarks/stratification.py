"""Five stratified folds beside iterative-stratification: the time, and how even they are.

Run ``python -m benchmarks.stratification``.
"""

import numpy as np
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold as PeerKFold

from benchmarks.harness import best_time, data_dir, print_table
from manylabel import MultilabelStratifiedKFold, fetch_dataset

N_FOLDS = 5


def synthetic_labels(cardinality: float, n_rows: int = 100_000, n_labels: int = 100) -> np.ndarray:
    """Labels of Zipf-like frequency that go together, as each row has one of 20 topics."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, size=(20, n_labels)) / np.arange(1, n_labels + 1)
    rates *= cardinality / rates.sum(axis=1, keepdims=True)
    return (rng.random((n_rows, n_labels)) < rates[rng.integers(20, size=n_rows)]).astype(np.int64)


def measure(splitter: object, Y: np.ndarray) -> list[float]:
    """Seconds; the mean and the worst miss of a label's even share of a fold; the size spread."""
    tests = []

    def split() -> None:
        tests[:] = [test for _, test in splitter.split(np.zeros((len(Y), 1)), Y)]

    seconds = best_time(split)
    miss = np.abs([Y[test].sum(axis=0) - Y.sum(axis=0) / N_FOLDS for test in tests])
    return [seconds, float(miss.mean()), float(miss.max()), int(np.ptp(list(map(len, tests))))]


def main() -> None:
    sets = {f"100,000 x 100, {size} in a row": synthetic_labels(size) for size in (3, 15)}
    for name in ("emotions", "yeast", "enron", "bibtex", "delicious"):
        sets[name] = fetch_dataset(name, data_home=data_dir()).Y
    rows = []
    for name, Y in sets.items():
        ours = measure(MultilabelStratifiedKFold(N_FOLDS, random_state=0), Y)
        peer = measure(PeerKFold(N_FOLDS, shuffle=True, random_state=0), Y)
        pairs = [f"{mine:.3g} / {theirs:.3g}" for mine, theirs in zip(ours, peer, strict=True)]
        rows.append([name, peer[0] / ours[0], *pairs])
    header = ["labels", "times faster", "seconds", "mean miss", "worst miss", "size spread"]
    print_table(
        "Stratified folds: manylabel / iterative-stratification (misses in rows)", header, rows
    )


if __name__ == "__main__":
    main()
