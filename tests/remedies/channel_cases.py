"""More cases like those of `file_cases`: files with a mask for each class, and soft predictions."""

from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save, slicer_segmentation
from tests.remedies.file_cases import Case, file, folder
from tests.remedies.following import python

# Two channels of (2, 3, 1). The first has an IoU of 1/2, and the second one of 1.
TRUTH = np.array([[[1, 1, 0], [0, 0, 0]], [[0, 1, 1], [0, 0, 1]]], np.uint8)[..., None]
PRED = np.array([[[1, 0, 0], [0, 0, 0]], [[0, 1, 1], [0, 0, 1]]], np.uint8)[..., None]
VOLUMES = [file("a.nii", np.moveaxis(each, 0, -1)) for each in (TRUTH, PRED)]
MULTILABEL = {"multilabel": True}
PATTERN = "{id}/{class}.png"
BY_CLASS = {"truth_pattern": PATTERN, "pred_pattern": PATTERN}
TWO_FILES = folder({"a/x.png": [1, 0, 0, 0], "a/y.png": [0, 0, 1, 1]})


def segments(masks):
    listed = [("x", 0, 1), ("y", 1, 1)][: len(masks)]
    return lambda side: slicer_segmentation(Path(side, "a.seg.nrrd"), [*masks, masks[0] * 0], listed)


CASES = {
    "a truth's axis alone": Case(*VOLUMES, {"classes": 2, "truth_axis": 3}, [0.75]),
    "channels said to be binary": Case(*VOLUMES, {**MULTILABEL, "binary": True}, [0.75]),
    "error maps of channels": Case(*VOLUMES, {**MULTILABEL, "errors": "maps"}, [0.75]),
    "objects of channels": Case(*VOLUMES, {**MULTILABEL, "scores": "object_f1"}, [0.75]),
    "objects of channels under a preset": Case(
        folder({"a.png": [7, 7, 26, 26]}),
        folder({"a/road.png": [1, 0, 0, 0], "a/car.png": [0, 0, 1, 1]}),
        {
            **{"preset": "cityscapes", "mean_over": ["road", "car"], "scores": "object_f1"},
            **{"truth_pattern": "{id}.png", "pred_pattern": PATTERN},
        },
        [0.75],
    ),
    "two axes that could hold the channels": Case(
        file("a.npy", TRUTH), file("a.npy", PRED), {**MULTILABEL, "classes": 2}, [0.75, 0.875]
    ),
    "a segment that a file lacks": Case(segments(TRUTH), segments(PRED[:1]), MULTILABEL, [0.25]),
    "a class that a sample lacks": Case(
        folder({"a/x.png": [1, 1], "a/y.png": [0, 1], "b/x.png": [1, 1], "b/y.png": [0, 1]}),
        folder({"a/x.png": [1, 1], "a/y.png": [0, 1], "b/x.png": [1, 1]}),
        BY_CLASS,
        [1, 0.75],
    ),
    "a class with the separator in its name": Case(
        folder({"a_left_lung.png": [1, 1], "a_heart.png": [0, 1]}),
        folder({"a_left_lung.png": [1, 0], "a_heart.png": [0, 1]}),
        dict.fromkeys(BY_CLASS, "{id}_{class}.png"),
        [0.75],
        {"NAMES": ["left_lung", "heart"]},
    ),
    "a label map whose 0 has a structure's name": Case(
        folder({"a.png": [1, 1, 0, 0]}),
        TWO_FILES,
        {"classes": ["x", "y"], "pred_pattern": PATTERN},
        [0.25, 0],
    ),
    "a class of a label map that has no files": Case(
        folder({"a.png": [1, 1, 2, 3]}),
        TWO_FILES,
        {"classes": ["background", "x", "y", "z"], "pred_pattern": PATTERN},
        [0.5],
    ),
    "void in a label map": Case(
        folder({"a.png": [1, 1, 2, 255]}),
        TWO_FILES,
        {"classes": ["background", "x", "y"], "pred_pattern": PATTERN},
        [0.75],
    ),
}


def follow():
    def auroc(**arguments):
        return segscore.evaluate(**arguments).scores().auroc

    def in_a_table(**arguments):
        return segscore.table([segscore.evaluate(**given, missing="skip")], **arguments).values[0, 0]

    save(Path("soft", "a.png"), [10, 30, 20, 40])
    truth = folder({"a.png": [0, 0, 1, 1], "b.png": [0, 1]})("vessels")
    given = {"truth": truth, "pred": "soft", "binary": True, "scores": "auroc"}
    for function, arguments in (
        (auroc, {**given, "missing": "empty"}),
        (in_a_table, {"by": "a"}),
        (in_a_table, {"absent": "zero"}),
    ):
        assert [function(**each) for each in python(function, arguments)] == pytest.approx([0.75])
    logits = save(Path("logits", "a.npy"), np.array([[[0, 0, 0, 0]], [[-3, 1, -1, 2]]], np.float32)).parent
    arguments = {**given, "pred": logits, "pred_axis": 0, "missing": "skip"}
    assert [auroc(**each) for each in python(auroc, arguments)] == pytest.approx([0.75])
