"""Every label's objective against a tight float64 solution, on the real datasets."""

import numpy as np

import manylabel as ml
from benchmarks.datasets import load
from benchmarks.harness import print_table
from tests.learners.reference import minimum_by_scipy, reached

NAMES = ["emotions", "scene", "yeast", "medical", "enron", "bibtex", "tmc2007", "delicious"]


def worst_gap(name: str, hinge: bool) -> str:
    task = load(name)
    model = ml.BinaryRelevance(ml.LinearSVM() if hinge else ml.Logistic()).fit(task.X, task.Y)
    minima = np.array([minimum_by_scipy(task.X, y, 1, hinge) for y in task.Y.T])
    return f"{(reached(model, task.X, task.Y, 1, hinge) / minima - 1).max():.0e}"


if __name__ == "__main__":
    rows = ([name, worst_gap(name, False), worst_gap(name, True)] for name in NAMES)
    print_table("The worst label's relative gap", ["dataset", "logistic", "squared hinge"], rows)
