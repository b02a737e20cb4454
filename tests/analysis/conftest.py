from types import SimpleNamespace

import numpy as np
import pytest

from segscore.cli import main
from tests.support import need


@pytest.fixture(params=["numpy", "array_api_strict", "torch"])
def library(request):
    """Puts a list or a NumPy array into each library that the metrics layer is held to."""
    module = need(request.param)
    return lambda values: module.asarray(np.array(values))


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
