import json

import numpy as np
import pytest

from manylabel import generate, read_dataset


@pytest.mark.parametrize("suffix", ["arff", "csv"])
def test_the_files_hold_exactly_what_the_library_makes(cli, tmp_path, suffix):
    options = ["--n-labels", 6, "--cardinality", 2, "--conditional", "--noise", 0.05, "--seed", 4]
    run = cli("generate", "-o", tmp_path / "new", *options, "--format", suffix, "--json")
    assert run.returncode == 0, run.stderr
    made, printed = (
        generate(6, 2, conditional=True, noise=0.05, random_state=4),
        json.loads(run.stdout),
    )
    assert printed["cardinality"] == made.cardinality
    for name in ("train", "validation", "test"):
        read, expected = read_dataset(tmp_path / "new" / f"{name}.{suffix}"), getattr(made, name)
        np.testing.assert_array_equal(read.X, expected.X)
        np.testing.assert_array_equal(read.Y, expected.Y)
        assert printed[name]["n_samples"] == len(read)


def test_it_prints_what_was_asked_for_and_reached(cli, tmp_path):
    printed = cli("generate", "-o", tmp_path, "--angles", 40, 70).stdout
    assert "asked for" in printed
    assert "reached" in printed


def test_a_refusal_writes_nothing(cli, tmp_path):
    run = cli("generate", "-o", tmp_path / "new", "--n-labels", 3)
    assert (run.returncode, run.stdout) == (2, "")
    assert "below n_labels (3)" in run.stderr
    assert not (tmp_path / "new").exists()
