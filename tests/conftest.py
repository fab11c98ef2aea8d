import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The real datasets, from MANYLABEL_DATA."""
    folder = os.environ.get("MANYLABEL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MANYLABEL_DATA does not name a folder of datasets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def formats_dir(data_dir):
    """Other toolkits' sample files, which lie beside the datasets."""
    folder = data_dir.parent / "formats"
    if not folder.is_dir():
        pytest.skip("there is no formats folder beside MANYLABEL_DATA")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process: `cli("describe", path).stdout`."""
    from manylabel.cli.main import main

    def run(*arguments):
        words = ["manylabel", *map(str, arguments)]
        monkeypatch.setattr(sys, "argv", words)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        return subprocess.CompletedProcess(words, ending.value.code or 0, printed.out, printed.err)

    return run
