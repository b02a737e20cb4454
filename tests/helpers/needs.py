"""What a test may need that a machine may lack."""

import importlib
import os
import warnings
from pathlib import Path

import pytest


def missing(reason, variable="SEGSCORE_REQUIRE_ALL"):
    """Skip, unless the variable says that nothing may be missing."""
    if os.environ.get(variable):
        pytest.fail(f"{reason}, and {variable} is set")
    pytest.skip(reason, allow_module_level=True)


def need(module, variable="SEGSCORE_REQUIRE_ALL"):
    """Import an optional library."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(module)
    except ImportError:
        return missing(f"{module} is not installed", variable)


def real_data(name):
    """A folder of real masks, which are not part of the project."""
    root = os.environ.get("SEGSCORE_TEST_DATA")
    if not root:
        pytest.skip("SEGSCORE_TEST_DATA is not set")
    return Path(root) / name
