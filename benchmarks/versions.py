"""The flat linear fits and `predict` beside another version, in turns and on one thread.

python -m benchmarks.versions PATH_TO_ITS_SRC [DATASET ...]
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import manylabel as ml
from benchmarks.datasets import TEN, load
from benchmarks.harness import geometric_mean, print_table, wait_for
from benchmarks.scale import made_up

TURNS = 2
TICKETS = Path(__file__).parents[1] / "examples/tickets.csv"
TIMES = """
import pickle, sys, manylabel as ml
from benchmarks.harness import best_time
X, Y = pickle.load(open(sys.argv[1], "rb"))
for method in ml.BinaryRelevance(), ml.BinaryRelevance(ml.LinearSVM()), ml.EnsembleOfChains():
    method.set_params(random_state=0).fit(X[:2000], Y[:2000, :2])
    print(best_time(lambda: method.fit(X, Y)))
"""
SIZES = """
import os, pickle, sys, manylabel as ml
from benchmarks.tree_peers import peak_bytes
ml.save_model(ml.BinaryRelevance().fit(*pickle.load(open(sys.argv[1], "rb"))), sys.argv[1])
print(peak_bytes() / 1e6, os.path.getsize(sys.argv[1]) / 1e6)
"""


def run(script: str, source: str, *data: object) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data")).write_bytes(pickle.dumps(data))
        command, environment = [sys.executable, "-c", script, path], {"PYTHONPATH": source}
        printed = subprocess.check_output(command, env=os.environ | environment)
    return np.array(printed.split(), float)


def one_row(sources: dict[str, str]) -> list[list[object]]:
    """The whole `predict` process for one ticket, with a model that each version trained itself."""
    with tempfile.TemporaryDirectory() as folder:
        row = Path(folder, "row.csv")
        row.write_text("text,plan,seats\nI was charged twice.,pro,6\n")

        def command(name: str, *arguments: object) -> float:
            return wait_for("-m", "manylabel", *arguments, PYTHONPATH=sources[name])

        for name in sources:
            command(name, "train", TICKETS, "-o", Path(folder, name))
        turns = [[command(n, "predict", Path(folder, n), row) for n in sources] for _ in range(7)]
    least = np.min(turns, axis=0)
    return [[name, time, time / least[0]] for name, time in zip(sources, least, strict=True)]


def main(other: str, names: list[str]) -> None:
    sources = {"the other version": other, "this one": str(Path(ml.__file__).parents[1])}
    ratios = {}
    for name in names:
        X, Y = load(name).X, load(name).Y
        turns = [[run(TIMES, source, X, Y) for source in sources.values()] for _ in range(TURNS)]
        before, after = np.min(turns, axis=0)
        ratios[name] = before / after
    ratios["geometric mean"] = map(geometric_mean, zip(*ratios.values(), strict=True))
    header = ["dataset", "BR, logistic", "BR, squared hinge", "ECC"]
    print_table("Times faster to fit", header, ([name, *row] for name, row in ratios.items()))
    hashed = made_up(2000, 2**24, 20)
    rows = ([name, *run(SIZES, source, *hashed)] for name, source in sources.items())
    print_table("2,000 rows, 2²⁴ columns, 20 labels", ["", "peak, MB", "model, MB"], rows)
    print_table("`manylabel predict` for one row", ["", "seconds", "ratio"], one_row(sources))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or TEN)
