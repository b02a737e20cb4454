"""More cases like those of `file_cases`: files with layers or scores, and files on other grids."""

from pathlib import Path

import numpy as np

from tests.helpers.masks import save
from tests.remedies.file_cases import HALF, SQUARE, TWO, Case, file, placed
from tests.remedies.following import mean_iou

TRUTH, PRED = np.array([[0, 0, 1, 1]], np.uint8), np.array([[0, 0, 0, 1]], np.uint8)
SCORES = np.stack([1 - PRED, PRED]).astype(np.float32)
THREE = np.array([[0, 1, 2, 2]], np.uint8)
BOTH = np.dstack([TRUTH, PRED])
FLAT = SQUARE.ravel().tolist()


def archive(**arrays):
    def write(side):
        Path(side).mkdir(exist_ok=True)
        np.savez(Path(side, "a.npz"), **arrays)
        return Path(side, "a.npz")

    return write


def tiles(*easts):
    def write(side):
        for east in easts:
            save(Path(side, f"{east}.tif"), SQUARE, **placed(east))
        return Path(side)

    return write


CASES = {
    "several arrays": Case(archive(labels=TRUTH, depth=PRED), PRED, TWO, [HALF], {"NAME": "labels"}),
    "two bands": Case(TRUTH, file("a.tif", np.dstack([1 - PRED, PRED])), TWO, [HALF, HALF], {"N": 2}),
    "band 0": Case(file("a.tif", BOTH), PRED, {**TWO, "truth_layer": 0}, [HALF], {"N": 1}),
    "a layer of a grey image": Case(TRUTH, PRED, {**TWO, "pred_layer": "red"}, [HALF]),
    "an archive without the scheme's mask": Case(
        archive(semantics=TRUTH), PRED, {"preset": "occ3d"}, [0.25, HALF], {"NAME": "semantics"}
    ),
    "scores in an array": Case(TRUTH, file("a.npy", SCORES), TWO, [HALF]),
    "scores in a volume": Case(
        file("a.nii", TRUTH), file("a.nii", SCORES.transpose(1, 2, 0)[:, :, None]), TWO, [HALF]
    ),
    "scores in three bands": Case(THREE, file("a.tif", np.eye(3, dtype="f4")[THREE]), {"classes": 3}, [1]),
    "the wrong axis": Case(TRUTH, file("a.npy", SCORES), {**TWO, "pred_axis": -1}, [HALF]),
    "rows as the class axis": Case(
        TRUTH, file("a.tif", SCORES.transpose(1, 2, 0)), {**TWO, "pred_axis": 1}, [HALF]
    ),
    "labels with a class axis": Case(TRUTH, PRED, {**TWO, "pred_axis": 0}, [HALF]),
    "scores with a threshold": Case(
        TRUTH, file("a.npy", SCORES), {**TWO, "pred_axis": 0, "threshold": 0.5}, [HALF]
    ),
    "NaN among scores": Case(
        TRUTH,
        file("a.npy", SCORES * [1, 1, np.nan, 1]),
        {**TWO, "pred_axis": 0},
        [mean_iou([0, 0, 1, 1], [0, 0, None, 1])],
    ),
    "a crop": Case(file("a.tif", SQUARE[:4], **placed()), file("a.tif", SQUARE, **placed()), TWO, [1]),
    "a crop elsewhere": Case(
        file("a.tif", SQUARE[:, 2:], **placed(20)), file("a.tif", SQUARE, **placed()), TWO, [1]
    ),
    "a mosaic": Case(tiles(0, 60), file("a.tif", np.tile(SQUARE, 2), **placed()), TWO, [1]),
    "a tile beyond the mosaic": Case(
        tiles(0, 600),
        file("a.tif", SQUARE, **placed()),
        {**TWO, "align": "truth"},
        [mean_iou(FLAT * 2, FLAT + [None] * 36), 1],
    ),
    "a volume that lost its header, aligned": Case(
        file("a.nii", TRUTH, affine=np.diag([0.5, 0.5, 2, 1])),
        file("a.nii", PRED),
        {**TWO, "align": "truth", "uncovered": "drop"},
        [HALF],
    ),
    "no grid to align by": Case(TRUTH, PRED, {**TWO, "align": "truth"}, [HALF]),
    "uncovered without aligning": Case(tiles(0), tiles(0), {**TWO, "uncovered": "drop"}, [1]),
}
