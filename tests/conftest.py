import os
import shutil
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

import segscore
from tests.backends import GPU, Backend
from tests.support import missing, need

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
