"""The remedies of `MultiLabel` and `Curves`, followed to the right number."""

import numpy as np
import pytest

import segscore
from tests.remedies.following import python

MASKS = np.array([[[1, 1, 0], [0, 1, 0]]])
LOGITS = np.array([[[2.0, 0.25, -1], [1, 3, -2]]])


def mean_dice(**arguments):
    counts = segscore.MultiLabel(2)
    counts.update(**arguments)
    return counts.scores().mean_dice


def auroc(**arguments):
    curves = segscore.Curves()
    curves.update(**arguments)
    return curves.scores().auroc


def follow():
    last = {"truth": MASKS.transpose(0, 2, 1), "logits": LOGITS.transpose(0, 2, 1), "threshold": 0}
    crowded = {"truth": np.array([0, 1, 0, 1]), "logits": 1000 + np.array([1, 2, 3, 4]) / 1000}
    for function, arguments, right in (
        (mean_dice, {"truth": MASKS, "logits": LOGITS}, [5 / 6, 2 / 3]),
        (mean_dice, last, [5 / 6]),
        (auroc, crowded, [0.75]),
    ):
        assert [function(**each) for each in python(function, arguments)] == pytest.approx(right)
