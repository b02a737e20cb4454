"""Masks on which the conventions of the tools differ, and the table of docs/migrating.md."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import segscore

PAGE = Path(__file__).parents[2] / "docs" / "migrating.md"

CLASSES, VOID = 8, 255
ABSENT, ONLY_PREDICTED, NEVER_PREDICTED, NEVER_RIGHT = 4, 5, 6, 7
EVERY, FOREGROUND = range(CLASSES), range(1, CLASSES)

seeds = pytest.mark.parametrize("seed", range(3))


def masks(seed, ignore=None, missed=False):
    """Five images with a class of each awkward kind, whose ordinary classes come and go.

    `ignore` is on a tenth of the truth. If it is a class, it is also predicted; `missed` predicts it anyway.
    """
    rng = np.random.default_rng(seed)
    shape = 5, 12, 17
    truth = rng.choice(4, shape, p=[0.5, 0.25, 0.15, 0.1])
    truth[1][truth[1] == 2] = 0  # In this image class 2 is only predicted,
    pred = np.where(rng.random(shape) < rng.uniform(0.1, 0.5, (5, 1, 1)), rng.integers(4, size=shape), truth)
    for side in (truth, pred):
        side[2][side[2] == 3] = 1  # and in this one class 3 is absent.
    truth[3] = 0
    pred[0, 0, :5], truth[0, 1, :6] = ONLY_PREDICTED, NEVER_PREDICTED
    truth[4, 0, :4], pred[4, 1, :7] = NEVER_RIGHT, NEVER_RIGHT
    if ignore is not None:
        truth[rng.random(shape) < 0.1] = ignore
    if missed:
        pred[rng.random(shape) < 0.1] = ignore
    return truth, pred


def one_hot(labels):
    """With the classes on axis 1."""
    return np.moveaxis(np.eye(CLASSES, dtype=np.int64)[labels], -1, 1)


def counted(truth, pred=None, ignore=None, classes=CLASSES, **arguments):
    counts = segscore.ConfusionMatrix(classes, ignore=ignore)
    counts.update(truth=truth, pred=pred, ids=range(len(truth)), **arguments)
    return counts


class Row(NamedTuple):
    code: str
    runs: bool


def table():
    """The rows of "Reproduce a number", by their first cell without its markup."""
    section = PAGE.read_text(encoding="utf-8").partition("## Reproduce a number")[2]
    rows = re.findall(r"^\| (.+?) \| `(.+?)` \|", section, re.MULTILINE)
    assert len(rows) == section.count("\n| ") - 1
    return {re.sub("`| †", "", title): Row(code, "†" not in title) for title, code in rows}


def documented(title, cm, **names):
    """The value of the expression that the page gives for a tool's number."""
    return eval(table()[title].code, {"np": np, "segscore": segscore, "cm": cm, "s": cm.scores(), **names})


def near(theirs, within=1e-6):
    """The default allows for the float32 that most tools score in."""
    return pytest.approx(float(theirs), rel=0, abs=within)
