"""Reading scores, keeping counts per sample, and resampling them."""

import itertools
import math
import subprocess
import sys
import time

import numpy as np
import pytest

import segscore
from segscore.files.synthetic import scene, void_for

CLASS_COUNTS = [2, 19, 150, 300, 847, 2048, 4096]
CALL_ALLOWANCE = 25e-6


def plain_miou(matrix):
    hits = np.diag(matrix)
    with np.errstate(invalid="ignore"):
        return np.nanmean(hits / (matrix.sum(0) + matrix.sum(1) - hits))


def plain_matrix(truth, pred, classes):
    kept = (truth >= 0) & (truth < classes)
    cells = np.bincount(classes * truth[kept].astype(int) + pred[kept], minlength=classes**2)
    return cells.reshape(classes, classes)


def race_numpy(race, name, ours, plain):
    """The target is a tie, less what a call is allowed."""
    result = race(name, ours, {"NumPy": plain}, agree=math.isclose, rounds=9)
    result.targets["NumPy"] = result.rivals["NumPy"] / (result.rivals["NumPy"] + CALL_ALLOWANCE)


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def median_seconds(function):
    return float(np.median([seconds(function) for _ in range(7)]))


def noise(shape, classes, seed=0):
    return np.random.default_rng(seed).integers(classes, size=(2, *shape), dtype=np.int16)


@pytest.mark.parametrize("classes", CLASS_COUNTS)
def test_scores(race, classes):
    truth, pred = noise((512, 512), classes)
    counts = segscore.ConfusionMatrix(classes)
    counts.update(truth=truth, pred=pred)
    matrix = counts.matrix
    race_numpy(
        race, f"`scores().miou`, {classes} classes", lambda: counts.scores().miou, lambda: plain_miou(matrix)
    )


@pytest.mark.parametrize("classes", CLASS_COUNTS)
@pytest.mark.parametrize("workload", ["10x10 noise", "512x512 noise", "1024x2048 scene"])
def test_score(race, workload, classes):
    shape = tuple(map(int, workload.split()[0].split("x")))
    truth, pred = noise(shape, classes) if "noise" in workload else scene(shape, classes)
    race_numpy(
        race,
        f"`score(...).miou`, {workload}, {classes} classes",
        lambda: segscore.score(truth=truth, pred=pred, classes=classes, ignore=void_for(classes)).miou,
        lambda: plain_miou(plain_matrix(truth, pred, classes)),
    )


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
@pytest.mark.parametrize("shape", [(8, 1024, 2048), (16, 512, 512)], ids=str)
def test_update_with_ids(race, shape, dtype):
    truth, pred = map(
        np.stack, zip(*(scene(shape[1:], seed=k, dtype=dtype) for k in range(shape[0])), strict=True)
    )
    named, pooled = (segscore.ConfusionMatrix(19, ignore=255) for _ in range(2))
    ids = itertools.count()
    race(
        f"`update` with ids, {'x'.join(map(str, shape))} {dtype}",
        lambda: named.update(truth=truth, pred=pred, ids=[next(ids) for _ in truth]),
        {"without ids": lambda: pooled.update(truth=truth, pred=pred)},
        targets={"without ids": 1 / 1.25},
        rounds=21,
    )
    assert named.sample_scores().support[: len(truth)].sum() == np.count_nonzero(truth != 255)


def run_of(samples, classes, seed):
    truth, guesses = noise((samples, 600), classes)
    counts = segscore.ConfusionMatrix(classes)
    right = np.random.default_rng(seed).random(truth.shape) < 0.8
    counts.update(truth=truth, pred=np.where(right, truth, guesses), ids=range(samples))
    return counts


def test_resampling(note):
    a, b = run_of(2000, 150, 1), run_of(2000, 150, 2)
    size = "1,000 resamples of 2,000 samples by 150 classes"
    for name in ("miou", "iou", "sample_mean_dice"):
        note(f"`interval({name!r})`, {size}", median_seconds(lambda n=name: a.interval(n)), "s", at_most=0.2)
    note(f"`compare`, {size}", median_seconds(lambda: segscore.compare(a, b)), "s")


LARGE_RUN = """
import sys, numpy as np, segscore

def peak():
    status = dict(line.split(":") for line in open("/proc/self/status"))
    print(int(status["VmHWM"].split()[0]) * 1024 / 1e6)

truth, pred = np.random.default_rng(0).integers(150, size=(2, 8, 256), dtype=np.uint8)
counts = segscore.ConfusionMatrix(150)
for first in range(0, 100_000, 8):
    counts.update(truth=truth, pred=pred, ids=[f"image_{k:06}" for k in range(first, first + 8)])
peak()
samples = counts.sample_scores()
samples.mean("iou", first="classes"), samples.mean("dice", first="samples"), samples.worst()
counts.interval("miou")
counts.save(sys.argv[1])
peak()
assert samples.iou.shape == (100_000, 150)
peak()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(note, tmp_path):
    command = [sys.executable, "-c", LARGE_RUN, tmp_path / "run.counts"]
    peaks = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    steps = ["counted", "then means, an interval and `save`", "then the whole `iou` table"]
    for step, peak in zip(steps, peaks, strict=True):
        note(f"whole process, 100,000 samples by 150 classes: {step}", float(peak), "MB", at_most=500)
