import os
import shutil
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import segscore
from segscore.cli import main
from tests.helpers.backends import GPU, Backend
from tests.helpers.masks import save
from tests.helpers.needs import missing, need

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch-cuda", "jax-cuda")]


@cache
def _has_gpu():
    return bool(shutil.which("nvidia-smi")) and need("cupy", GPU).cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        missing("there is no GPU", GPU)


@pytest.fixture(params=["numpy", "torch", "jax", "emulated", *ON_GPU])
def backend(request, monkeypatch):
    """Every array library on every device."""
    return Backend(request.param, monkeypatch)


@pytest.fixture(params=["numpy", "emulated", ON_GPU[0]])
def kernels(request, monkeypatch):
    """Each implementation of the kernels, through a library that can hold any strides."""
    return Backend(request.param, monkeypatch)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    segscore.set_num_threads(None)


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


def pytest_itemcollected(item):
    """`-k "not cluster"` leaves out all tests that start one, whatever their names."""
    if "_started_cluster" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("cluster")


@pytest.fixture(scope="module")
def _started_cluster():
    from tests.helpers.clusters import local_cluster

    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(_started_cluster):
    """Two worker processes, even if the last test killed one."""
    _started_cluster.wait_for_workers(2, timeout=120)
    return _started_cluster
