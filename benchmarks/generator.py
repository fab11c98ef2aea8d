"""How near `generate` comes to its target on 10,000 fresh rows, over its whole stated range."""

import sys
import time
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table
from manylabel import generate

N_LABELS = (10, 25, 50, 100, 200)
FRESH_ROWS = 10_000


def dependency_of(Y):
    """Luaces' equation 11, written apart from the package's own."""
    shared = np.triu(Y.T.astype(float) @ Y, 1)
    return (np.abs(np.corrcoef(Y.T)) * shared).sum() / shared.sum()


def misses(n_labels, cardinality, dependency, conditional, seed):
    start = time.process_time()
    data = generate(n_labels, cardinality, dependency, conditional=conditional, random_state=seed)
    seconds = time.process_time() - start
    Y = data.sample(FRESH_ROWS, random_state=seed).Y
    return abs(Y.sum(axis=1).mean() / cardinality - 1), abs(dependency_of(Y) - dependency), seconds


def main():
    rows = []
    for n_labels in N_LABELS:
        cardinalities = (4, min(9, 0.45 * n_labels))
        dependencies = (0.1 if n_labels >= 25 else 0.15, 0.22, 0.35)
        requests = product(cardinalities, dependencies, (False, True))
        found = np.array([misses(n_labels, *one, seed) for seed, one in enumerate(requests)])
        cardinality, dependency, seconds = found.T
        within = int(((cardinality <= 0.03) & (dependency <= 0.02)).sum())
        rows.append(
            [
                n_labels,
                f"{within} of {len(found)}",
                f"{cardinality.max():.1%}",
                f"{dependency.max():.3f}",
                f"{np.median(seconds):.1f}",
                f"{seconds.max():.1f}",
            ]
        )
        print(f"{n_labels} labels done", file=sys.stderr)
    header = ["labels", "within 3 % and 0.02", "worst cardinality miss", "worst dependency miss"]
    print_table("The generator", [*header, "median seconds", "longest"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
