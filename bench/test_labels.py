"""Stored labels on the CPU, against the memory-read ceiling and the rivals."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.ceiling import read_once
from bench.rivals import RIVALS, agree, entrants, prange_rival
from bench.workloads import typed_masks, updater

DTYPES = {"narrow": (None, None), "int64": ("int64", "int64"), "mixed": (None, "int64")}
HEADLINES = {
    ("scenes", 19, "narrow"): {"ceiling": 0.8, "fastest": 5, "np.bincount": 35},
    ("scenes", 19, "int64"): {"ceiling": 0.85, "np.bincount": 8, "torchmetrics": 20},
    ("noise", 2, "narrow"): {"cv2.calcHist": 5},
    ("noise", 19, "narrow"): {"cv2.calcHist": 2},
    ("noise", 150, "narrow"): {"cv2.calcHist": 1.7},
    ("noise", 847, "narrow"): {"cv2.calcHist": 5},
}
# The share of the ceiling that each pair of dtypes should reach.
WIDE = {
    ("int64", "int64"): 0.9,
    ("uint8", "int64"): 0.9,
    ("int32", "int32"): 0.85,
    ("float32", "float32"): 0.85,
}


def rivals_for(truth, pred, classes, names):
    usable = [name for name in names if name != "cv2.calcHist" or pred.itemsize <= 2]
    return {name: partial(RIVALS[name], truth, pred, classes) for name in usable} | entrants(
        truth, pred, classes
    )


def title(kind, classes, truth, pred, size):
    dtypes = " and ".join(dict.fromkeys([truth.dtype.name, pred.dtype.name]))
    return f"{kind}, {classes} classes, {dtypes}, {size}"


def images_for(classes, dtypes):
    """Enough for 256 MB, which no cache holds."""
    return {"narrow": 64 if classes < 256 else 32, "int64": 8, "mixed": 16}[dtypes]


@pytest.mark.parametrize(("kind", "classes", "dtypes"), HEADLINES)
def test_headline(race, kind, classes, dtypes):
    make = typed_masks, kind, classes, images_for(classes, dtypes), DTYPES[dtypes]
    truth, pred = make[0](*make[1:])
    ours, once = updater(classes, truth=truth, pred=pred)
    names = RIVALS if kind == "scenes" else ("np.bincount", "cv2.calcHist")
    with prange_rival(make, classes) as prange:
        prange()
        rivals = {
            "ceiling": read_once(truth, pred),
            "prange loop": prange,
            **rivals_for(truth, pred, classes, names),
        }
        name, targets = title(kind, classes, truth, pred, "256 MB"), HEADLINES[kind, classes, dtypes]
        race(name, ours, rivals, targets=targets, expected=once, agree=agree, rounds=31, warm=False)


@pytest.mark.parametrize(("truth_dtype", "pred_dtype"), WIDE)
def test_wide_dtypes(race, truth_dtype, pred_dtype):
    images = 128 // (np.dtype(truth_dtype).itemsize + np.dtype(pred_dtype).itemsize)
    truth, pred = typed_masks("scenes", 19, images, (truth_dtype, pred_dtype))
    ours, once = updater(19, truth=truth, pred=pred)
    rivals = {"ceiling": read_once(truth, pred), **rivals_for(truth, pred, 19, ["np.bincount"])}
    name, targets = title("scenes", 19, truth, pred, "256 MB"), {"ceiling": WIDE[truth_dtype, pred_dtype]}
    race(name, ours, rivals, targets=targets, expected=once, agree=agree, rounds=31, warm=False)


@pytest.mark.parametrize("dtype", ["int16", "int64"])
@pytest.mark.parametrize("images", [1, 8])
@pytest.mark.parametrize("classes", [600, 1000, 1500])
def test_noise_in_many_classes(race, classes, images, dtype):
    truth, pred = typed_masks("noise", classes, images, (dtype, dtype), (1000, 1500))
    ours, once = updater(classes, truth=truth, pred=pred)
    name = title("noise", classes, truth, pred, f"{truth.size / 1e6:g} Mpx")
    rivals = rivals_for(truth, pred, classes, ["np.bincount"])
    race(name, ours, rivals, targets={"np.bincount": 2.5}, expected=once, agree=agree)


@pytest.mark.parametrize("kind", ["scenes", "noise"])
@pytest.mark.parametrize("dtypes", ["narrow", "int64"])
def test_headline_small(race, kind, dtypes):
    truth, pred = typed_masks(kind, 19, 1, DTYPES[dtypes], (64, 64))
    ours, once = updater(19, truth=truth, pred=pred)
    rivals = rivals_for(truth, pred, 19, ["np.bincount"])
    race(
        title(kind, 19, truth, pred, "64x64"),
        ours,
        rivals,
        targets={"np.bincount": 1},
        expected=once,
        agree=agree,
    )


@pytest.mark.parametrize("size", ["64x64", "one image", "256 MB"])
@pytest.mark.parametrize("dtypes", DTYPES)
@pytest.mark.parametrize("classes", [2, 19, 150, 847])
@pytest.mark.parametrize("kind", ["scenes", "noise", "constant"])
def test_grid(race, kind, classes, dtypes, size):
    images = images_for(classes, dtypes) if size == "256 MB" else 1
    truth, pred = typed_masks(kind, classes, images, DTYPES[dtypes], *[(64, 64)] * (size == "64x64"))
    ours, once = updater(classes, truth=truth, pred=pred)
    rivals = rivals_for(truth, pred, classes, ["np.bincount"])
    if size == "256 MB":
        rivals["ceiling"] = read_once(truth, pred)
    name, targets = title(kind, classes, truth, pred, size), {"np.bincount": 1 if size == "64x64" else 2}
    race(name, ours, rivals, targets=targets, expected=once, agree=agree, rounds=5, warm=size != "256 MB")


def test_headline_real_masks(race):
    if "SEGSCORE_TEST_DATA" not in os.environ:
        pytest.skip("SEGSCORE_TEST_DATA is not set")
    folder = Path(os.environ["SEGSCORE_TEST_DATA"], "grapeleaf")
    truth, pred = (
        np.stack([Image.open(f) for f in sorted((folder / side).iterdir())] * 4) for side in ("truth", "pred")
    )
    ours, once = updater(3, truth=truth, pred=pred)
    rivals = {
        "ceiling": read_once(truth, pred),
        **rivals_for(truth, pred, 3, ["np.bincount", "cv2.calcHist"]),
    }
    race(
        "real grape-leaf masks, uint8, 298 MB",
        ours,
        rivals,
        expected=once,
        agree=agree,
        rounds=31,
        warm=False,
    )
