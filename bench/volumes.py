"""Pairs of volumes for the surface distances: a real CT, and shapes that are hard on a search."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

CT_SHAPE = 512, 512, 300


def scan():
    """Two segmentations of one CT at 3 mm, by TotalSegmentator's two models, and their spacing."""
    if "SEGSCORE_TEST_DATA" not in os.environ:
        pytest.skip("SEGSCORE_TEST_DATA is not set")
    nibabel, folder = pytest.importorskip("nibabel"), Path(os.environ["SEGSCORE_TEST_DATA"], "totalseg")
    images = [nibabel.load(folder / f"example_seg{model}.nii.gz") for model in ("", "_fast")]
    truth, pred = (np.asarray(image.dataobj).astype(np.uint8) for image in images)
    return truth, pred, tuple(map(float, images[0].header.get_zooms()))


@cache
def ct():
    """`scan`, smoothly enlarged to a full-size CT, with eight false islands in the prediction."""
    truth, pred, spacing = scan()
    spacing = tuple(np.multiply(spacing, truth.shape) / CT_SHAPE)
    truth, pred, rng = _enlarged(truth), _enlarged(pred), np.random.default_rng(0)
    for label in rng.choice(shared_classes(truth, pred), 8, replace=False):
        pred[tuple(slice(start, start + 5) for start in rng.integers(np.subtract(CT_SHAPE, 5)))] = label
    return truth, pred, spacing


def shared_classes(truth, pred):
    """The classes but the background that both have."""
    both = np.intersect1d(*(np.flatnonzero(np.bincount(side.ravel("K"))) for side in (truth, pred)))
    return both[both > 0].tolist()


def _enlarged(mask):
    """Each voxel gets the class whose blurred mask is the highest there."""
    blurs = []
    for old, new in zip(mask.shape, CT_SHAPE, strict=True):
        gaps = (np.arange(new)[:, None] + 0.5) * old / new - 0.5 - np.arange(old)
        weights = np.where(abs(gaps) < 2, np.exp(-2 * gaps**2), 0).astype(np.float32)
        blurs.append(weights / weights.sum(1, keepdims=True))
    best, labels = np.zeros(CT_SHAPE, np.float32), np.zeros(CT_SHAPE, np.uint8)
    for label, box in enumerate(ndimage.find_objects(mask + 1)):
        if box is not None:
            share, target = (mask[box] == label).astype(np.float32), []
            for blur, span in zip(blurs, box, strict=True):
                first, *_, last = np.flatnonzero(blur[:, span].any(1))
                share = np.tensordot(share, blur[first : last + 1, span], (0, 1))
                target.append(slice(first, last + 1))
            labels[*target][share > best[*target]] = label
            np.maximum(best[*target], share, out=best[*target])
    return labels


def hard_shapes(kind, size=160):
    """Truth and prediction of one class."""
    rng, shape = np.random.default_rng(0), (size,) * 3
    grid = np.moveaxis(np.indices(shape, np.float32), 0, -1) / size

    def ball(centre, radius):
        return np.linalg.norm(grid - centre, axis=-1) < radius

    if kind == "noise":
        pair = rng.random((2, *shape)) < 0.5
    elif kind == "far apart":
        pair = ball(0.2, 0.18), ball(0.8, 0.18)
    elif kind == "concentric":
        pair = ball(0.5, 0.48), ball(0.5, 0.15)
    else:
        pair = ball(0.5, 0.25), ball(0.51, 0.25) | (rng.random(shape) < 5000 / size**3)
    return *(side.astype(np.uint8) for side in pair), (1.5, 0.8, 0.8)
