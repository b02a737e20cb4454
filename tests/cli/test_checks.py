"""`--require` and `--fail-if-worse`, and their exit status."""

import json
from pathlib import Path

import numpy as np
import pytest

from segscore import ConfusionMatrix, Labels
from segscore.measures import Surface
from tests.helpers.masks import save

TRUTH = np.tile([0, 0, 0, 0, 1, 1, 2, 2], (10, 2, 1))
PRED = np.tile([0, 0, 0, 0, 1, 1, 2, 0], (10, 2, 1))


@pytest.fixture
def runs(cli):
    for name, pred in (("good", TRUTH), ("poor", PRED)):
        counts = ConfusionMatrix(
            Labels(["rest", "a", "b", "absent"], groups={"ab": [1, 2]}), measures=[Surface()]
        )
        counts.update(truth=TRUTH, pred=pred, ids=range(10))
        counts.save(name)


@pytest.mark.parametrize(
    ("requirement", "failures"),
    [
        ("miou>=0.76", ""),
        (" miou > .77 ", "miou > .77; it is 0.7666666667"),
        ("iou>=0.5", ""),
        ("iou>0.5", "iou>0.5; b is 0.5"),
        ("iou[a]>=1", ""),
        ("iou[0-1]>=1", "iou[0-1]>=1; rest is 0.8"),
        ("iou[absent]>=0", "iou[absent]>=0; absent is undefined"),
        ("iou[ab]>0.75", "iou[ab]>0.75; ab is 0.75"),
        ("sample_mean_hd<=1.7", ""),
        ("hd[b]<1", "hd[b]<1; b is 1"),
    ],
)
def test_requirements(cli, runs, requirement, failures):
    result = cli("report", "poor", "--require", requirement, "--require", "kappa>0", "--json", "a.json")
    assert (result.code, result.err) == ((3, f"Not met: {failures}\n") if failures else (0, ""))
    assert "mIoU" in result.out
    assert all(each["met"] for each in json.loads(Path("a.json").read_text())["requirements"]) != bool(
        failures
    )


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("miou", "in quotes for the shell"),
        ("miou=0.7", "a requirement is like"),
        ("miou>=70", "miou lies from 0 to 1"),
        ("moiu>=0.7", "no score named 'moiu'"),
        ("miou[a]>=0.7", "one number"),
        ("iou[c]>=0.7", "no class is named 'c'"),
        ("truth_volume>0", "made without it"),
    ],
)
def test_bad_requirements_write_nothing(cli, runs, requirement, message):
    result = cli("report", "poor", "--require", requirement, "--json", "a.json")
    assert (result.code, message in result.err, Path("a.json").exists()) == (1, True, False)


def test_eval_measures_what_is_required(cli):
    files = save(Path("a.png"), TRUTH[0].astype(np.uint8)), save(Path("b.png"), PRED[0].astype(np.uint8))
    run = "eval", *files, "--classes", 3, "--no-background", "--save", "run", "--require"
    assert [cli(*run, f"mean_hd<{limit}").code for limit in (0.6, 0.5)] == [0, 3]
    assert cli("report", "run", "--drop-samples", "--require", "miou>=0.75").code == 0


@pytest.mark.parametrize("score", ["miou", "sample_mean_hd", "mean_sample_dice"])
def test_fail_if_worse(cli, runs, score):
    pairs = ("good", "poor"), ("poor", "good"), ("poor", "poor")
    assert [cli("compare", *pair, "--score", score, "--fail-if-worse").code for pair in pairs] == [3, 0, 0]
    assert cli("compare", "good", "poor", "--score", score).code == 0
