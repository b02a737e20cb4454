"""What a test may need that a machine may lack."""

import importlib
import os
import shutil
import sys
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


def need_program(name):
    """The path of a program that is on PATH."""
    return shutil.which(name) or missing(f"{name} is not installed")


def link(path, target):
    """Make a symbolic link. Windows lets only some users, and Wine makes none and says nothing."""
    try:
        path.symlink_to(target)
    except OSError:
        if sys.platform != "win32":
            raise
    if not path.is_symlink():
        missing("symbolic links cannot be made")


def real_data(name):
    """A folder of real masks, which are not part of the project."""
    root = os.environ.get("SEGSCORE_TEST_DATA")
    if not root:
        pytest.skip("SEGSCORE_TEST_DATA is not set")
    return Path(root) / name
