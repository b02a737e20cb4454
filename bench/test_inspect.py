"""`segscore inspect` against the `segscore eval` that it prints, each as a whole process."""

import itertools
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from bench.file_sets import file_set
from bench.object_sets import cells
from bench.test_files import WORKLOADS


def output(*words):
    run = subprocess.run(
        [sys.executable, "-m", "segscore", *words], check=True, capture_output=True, text=True
    )
    return run.stdout


@pytest.mark.parametrize("name", ["pillow", "rgb", "small", "geotiff", "large-geotiff", "nifti"])
def test_inspect_takes_at_most_twice_as_long_as_eval(race, request, name):
    against_eval(race, WORKLOADS[name][0], file_set(request.config.cache.mkdir("file_sets"), name))


@pytest.mark.parametrize(("pairs", "size", "count"), [(1000, 512, 300), (50, 2048, 5000)])
def test_ids_of_objects(race, tmp_path, pairs, size, count):
    sides = [tmp_path / "truth", tmp_path / "pred"]
    for k in range(5):
        for side, ids in zip(sides, cells((size, size), count, seed=k), strict=True):
            side.mkdir(exist_ok=True)
            Image.fromarray(ids.astype(np.uint16)).save(side / f"{k}.png")
    for k, side in itertools.product(range(5, pairs), sides):
        shutil.copyfile(side / f"{k % 5}.png", side / f"{k}.png")
    title = f"{pairs:,} PNG pairs of {size}x{size} with {count:,} objects"
    assert against_eval(race, title, list(map(str, sides))).endswith("--instances")


def against_eval(race, title, sides):
    """Race the two commands, and return the printed one."""
    printed = output("inspect", *sides).splitlines()[-1]
    race(
        f"inspect {title}",
        lambda: output("inspect", *sides),
        {"eval": lambda: output(*shlex.split(printed)[1:])},
        targets={"eval": 0.5},
        agree=lambda ours, theirs: ours.endswith(f"{printed}\n") and "mIoU" in theirs,
        rounds=3,
    )
    return printed
