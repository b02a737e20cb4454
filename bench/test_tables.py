"""Tables of many runs, and the HTML report."""

import statistics
import subprocess
import sys
import time

import numpy as np
import pytest

import segscore

RUNS, SAMPLES, CLASSES = 20, 2000, 150


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Runs that are close to each other, in which every sample holds nearly every class."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("runs")
    truth = rng.integers(CLASSES, size=(SAMPLES, 1000), dtype=np.uint8)
    for run in range(RUNS):
        counts = segscore.ConfusionMatrix(CLASSES)
        pred = np.where(rng.random(truth.shape) < 0.2 + run / 2000, np.roll(truth, 1), truth)
        counts.update(truth=truth, pred=pred, ids=[f"site{k % 5}_{k}" for k in range(SAMPLES)])
        counts.save(folder / f"{run}.counts")
    return sorted(folder.iterdir())


def seconds(*arguments):
    """Of the whole process."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "segscore", *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


@pytest.mark.parametrize(
    "options",
    ["", "--per-class", "--by ^[^_]+", "--scores miou,dice,kappa", "--scores sample_dice --per-class"],
)
def test_table(note, saved, options):
    name = f"table of {RUNS} runs, {SAMPLES:,} samples by {CLASSES} classes {options}"
    note(name, seconds("table", *saved, *options.split()), "s", at_most=5)


@pytest.mark.parametrize("option", ["--json", "--csv", "--html"])
def test_report(note, saved, tmp_path, option):
    note(f"report of one such run {option}", seconds("report", saved[0], option, tmp_path / "out"), "s")
