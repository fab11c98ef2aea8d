"""Fit one peer and save its test predictions: ``python accuracy_peers.py PEER DATA OUT``.

`benchmarks.accuracy` runs this file as a process of its own, because BOOMER needs versions of
NumPy and scikit-learn that conflict with ours. It therefore imports nothing from manylabel.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

BOOMER_SECONDS = 120  # BOOMER stops adding rules at this time, and predicts with those it has.


def make_peer(name: str):
    if name == "boomer":
        from mlrl.boosting import BoomerClassifier

        # Leave parallel_prediction alone: turned off, it corrupts memory in BOOMER 0.12.3.
        return BoomerClassifier(
            time_limit=BOOMER_SECONDS,
            parallel_rule_refinement="false",
            parallel_statistic_update="false",
        )
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    return OneVsRestClassifier(LogisticRegression())


def save_matrices(folder: Path, **matrices) -> None:
    for name, matrix in matrices.items():
        if sparse.issparse(matrix):
            sparse.save_npz(folder / f"{name}.npz", sparse.csr_matrix(matrix))
        else:
            np.save(folder / f"{name}.npy", matrix)


def load_matrix(folder: Path, name: str):
    dense = folder / f"{name}.npy"
    return np.load(dense) if dense.exists() else sparse.load_npz(folder / f"{name}.npz")


def main(peer: str, folder: Path, output: Path) -> None:
    X, Y, X_test = (load_matrix(folder, name) for name in ("X", "Y", "X_test"))
    warnings.simplefilter("ignore")  # Default settings are the point, converged or not.
    model = make_peer(peer)
    with threadpool_limits(1):
        start = time.perf_counter()
        model.fit(X, Y)
        seconds = time.perf_counter() - start
        predicted = model.predict(X_test)
    np.savez_compressed(output, predicted=sparse.csr_matrix(predicted).toarray(), seconds=seconds)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
