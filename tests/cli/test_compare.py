import json

import pandas as pd
import pytest

from manylabel import BinaryRelevance, compare, generate


@pytest.fixture
def folders(cli, tmp_path):
    for seed in (1, 2):
        cli(
            "generate",
            "-o",
            tmp_path / f"set{seed}",
            "--n-labels",
            5,
            "--cardinality",
            2,
            "--seed",
            seed,
        )
    return tmp_path / "set1", tmp_path / "set2"


def test_generated_folders_give_the_librarys_results_and_resume(cli, folders, tmp_path):
    command = ["compare", *folders, "--methods", "br, cc,ecc", "-o", tmp_path / "out", "--jobs", 1]
    first = cli(*command)
    assert first.returncode == 0, first.stderr
    assert "mean rank" in first.stdout
    assert "cannot fall below 0.5" in first.stderr
    assert (tmp_path / "out" / "report.html").is_file()
    expected = compare(["br", "cc", "ecc"], [generate(5, 2, random_state=one) for one in (1, 2)])
    written = pd.read_csv(tmp_path / "out" / "results.csv")
    assert written["f1_micro"].tolist() == pytest.approx(expected.frame["f1_micro"].tolist())

    printed = json.loads(cli(*command, "--json", "--metrics", "hamming_loss").stdout)
    assert printed["n_reused"] == 6
    assert (
        printed["means"]["set2"]["ecc"] == expected.table("hamming_loss").at["synthetic 2", "ecc"]
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--methods", "br,ec"], "Did you mean"),
        (["--methods", ""], "must be one of"),
        (["--learner", "forest"], "must be one of"),
        (["--pair", "br"], "two of the methods"),
        (["--metrics", "f1"], "The measure must be"),
        (["missing.arff"], "missing.arff"),
        (["--protocol", "given"], "no split of its own"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(cli, tmp_path, options, reason):
    (tmp_path / "data.csv").write_text("size,tags\n" + "1.5,a;b\n2.5,b\n" * 5)
    run = cli("compare", tmp_path / "data.csv", "-o", tmp_path / "out", *options)
    assert (run.returncode, run.stdout) == (2, "")
    assert reason in run.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:.*did not finish")
def test_a_run_in_which_nothing_finishes_is_an_error(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(BinaryRelevance, "fit", lambda *_: 1 / 0)
    (tmp_path / "data.csv").write_text("size,tags\n" + "1.5,a;b\n2.5,b\n" * 5)
    options = ["--methods", "br", "--jobs", 1]
    run = cli("compare", tmp_path / "data.csv", "-o", tmp_path, *options)
    assert run.returncode == 2
    assert "No cell finished" in run.stderr
    assert set(pd.read_csv(tmp_path / "results.csv")["status"]) == {"failed"}


def test_a_public_dataset_by_name_keeps_its_split(cli, data_dir, tmp_path):
    ran = cli("compare", "Yeast", "--methods", "br", "--scaling", "none", "-o", tmp_path, "--json")
    assert json.loads(ran.stdout)["means"]["yeast"]["br"] == pytest.approx(0.6339, abs=0.003)
    assert "public dataset" in cli("compare", "yeest", "-o", tmp_path).stderr


def test_reading_options_reach_the_reader(cli, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,tags\n" + "".join(f"{n},{'ab'[n % 2]}+c\n" for n in range(20)))
    options = "--methods", "br", "--tag-separator", "+", "--jobs", 1, "--json"
    ran = cli("compare", path, "-o", tmp_path / "study", *options)
    # With c as a tag of its own, and always right, at least half of the true tags are found.
    assert all(row["recall_micro"] >= 0.5 for row in json.loads(ran.stdout)["results"])
