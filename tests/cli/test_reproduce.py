import pandas as pd
import pytest

from manylabel.study.papers import luaces2012


def test_luaces_quick(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(luaces2012, "GRID", {"C": [1.0, 100.0], "gamma": [0.1]})
    run = cli("reproduce", "luaces2012", "-o", tmp_path, "--quick", "--jobs", 1)
    assert run.returncode == 0, run.stderr
    assert "Table 3" in run.stdout
    assert "quick run" in (tmp_path / "report.html").read_text("utf-8")
    results = pd.read_csv(tmp_path / "results.csv")
    assert results["method"].tolist() == ["BR", "ECC"] * 4
    assert (results["f1_micro"] > 0.6).all()
    assert len(list((tmp_path / "figures").glob("*.pdf"))) == 3


def test_read_quick_comes_near_the_published_accuracy(cli, tmp_path, data_dir):
    run = cli("reproduce", "read2009", "-o", tmp_path, "--quick", "--jobs", 1)
    assert run.returncode == 0, run.stderr
    assert "(73.0)" in run.stdout
    results = pd.read_csv(tmp_path / "results.csv")
    assert set(results["status"]) == {"ok"}
    accuracy = 100 * results.groupby("method")["jaccard_samples"].mean()
    assert len(accuracy) == 9
    assert accuracy[["BR", "CC", "ECC"]].tolist() == pytest.approx([73.0, 75.1, 77.6], abs=3)


def test_an_unknown_paper_is_refused(cli, tmp_path):
    run = cli("reproduce", "read2011", "-o", tmp_path)
    assert run.returncode == 2
    assert "Did you mean 'read2009'" in run.stderr
