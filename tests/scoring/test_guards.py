"""Arguments and names that would otherwise pass with a wrong meaning."""

import os

import numpy as np
import pytest

import segscore
from segscore.report.csv import csv_chunks
from segscore.report.text import printable

TRUTH = np.tile([0, 1], (5, 1))


def run(pred):
    counts = segscore.ConfusionMatrix(segscore.Labels(2, groups={"g": [1]}))
    counts.update(truth=TRUTH, pred=pred, ids=range(5))
    return counts


def test_five_samples_are_never_significant():
    worse, better = run(TRUTH * 0), run(TRUTH)
    assert (
        min(segscore.compare(worse, better, resamples=40, seed=seed).p_value for seed in range(30)) == 2 / 32
    )


def test_mean_over_does_not_apply_to_groups():
    with pytest.raises(ValueError, match="does not apply to group_miou"):
        run(TRUTH).interval("group_miou", mean_over=[1])


def test_nan_is_no_cluster():
    with pytest.raises(ValueError, match="no cluster: 3, 4"):
        run(TRUTH).interval(clusters=dict(enumerate(np.array([1, 2, 3, np.nan, np.nan]))))


def test_a_directory_entry_is_its_path(tmp_path):
    (tmp_path / "a.png").touch()
    counts = segscore.ConfusionMatrix(2)
    with os.scandir(tmp_path) as entries:
        counts.update(truth=[[0]], pred=[[0]], ids=entries)
    assert counts.sample_scores().ids == [str(tmp_path / "a.png")]


def test_spaces_and_joiners_are_text():
    assert printable("a\u202fb\u200cc\x1b\u202e") == "a\u202fb\u200cc\\x1b\\u202e"


def test_a_formula_after_a_semicolon():
    (chunk,) = csv_chunks(["a;=1+1"], ["x-1"], iter([{"iou": np.ones((1, 1))}]))
    assert chunk.splitlines()[1] == b"x-1,a;'=1+1,1.0"
