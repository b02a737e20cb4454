"""`segscore inspect` against the `segscore eval` that it prints, each as a whole process."""

import shlex
import subprocess
import sys

import pytest

from bench.file_sets import file_set
from bench.test_files import WORKLOADS


def output(*words):
    run = subprocess.run(
        [sys.executable, "-m", "segscore", *words], check=True, capture_output=True, text=True
    )
    return run.stdout


@pytest.mark.parametrize("name", ["pillow", "rgb", "small", "geotiff", "large-geotiff", "nifti"])
def test_inspect_takes_at_most_twice_as_long_as_eval(race, request, name):
    sides = list(map(str, file_set(request.config.cache.mkdir("file_sets"), name)))
    printed = output("inspect", *sides).splitlines()[-1]
    race(
        f"inspect {WORKLOADS[name][0]}",
        lambda: output("inspect", *sides),
        {"eval": lambda: output(*shlex.split(printed)[1:])},
        targets={"eval": 0.5},
        agree=lambda ours, theirs: ours.endswith(f"{printed}\n") and "mIoU" in theirs,
        rounds=3,
    )
