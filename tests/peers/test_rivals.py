"""The rivals of the benchmarks, as oracles."""

import pytest

import segscore
from bench.rivals import RIVALS, agree
from bench.workloads import masks
from segscore.files.synthetic import void_for
from tests.helpers.needs import need

LIBRARIES = {"cv2.calcHist": "cv2", "torchmetrics": "torchmetrics", "scikit-learn": "sklearn"}


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("classes", [2, 19, 150, 847])
@pytest.mark.parametrize("kind", ["scenes", "noise", "constant"])
def test_the_same_matrix(kind, classes, rival):
    need(LIBRARIES.get(rival, "numpy"))
    truth, pred = masks(kind, classes, 2, (97, 301))
    matrix = segscore.score(truth=truth, pred=pred, classes=classes, ignore=void_for(classes)).matrix
    theirs = RIVALS[rival](truth, pred, classes)
    assert agree(matrix, theirs)
    matrix[1, 1] += 1
    assert not agree(matrix, theirs)
