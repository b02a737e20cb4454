import pytest

import segscore
from segscore.cli import main
from tests.files.masks import save


@pytest.fixture
def sides(tmp_path):
    """The `truth` and `pred` arguments for two folders under `tmp_path`."""
    return {"truth": tmp_path / "truth", "pred": tmp_path / "pred"}


@pytest.fixture
def count(tmp_path):
    """Save one truth and one prediction, and evaluate them."""

    def run(truth, pred, ext=".png", **options):
        files = {"truth": save(tmp_path / f"gt{ext}", truth), "pred": save(tmp_path / f"out{ext}", pred)}
        return segscore.evaluate(**files, **options)

    return run


@pytest.fixture
def command(capsys):
    """Run the command line here; returns the status, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(each) for each in arguments])
        return stopped.value.code or 0, *capsys.readouterr()

    return run
