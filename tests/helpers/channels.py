"""Samples with a mask or a score for each class, and the ways in which files hold them."""

import numpy as np

from segscore import MultiLabel
from tests.helpers.masks import save

NAMES = ["liver", "rib_2", "rib_10"]
IDS = ["a", "b", "c", "d"]


def overlapping(shape=(7, 6, 5), seed=0):
    """Masks, and probabilities that are mostly right, of (samples, channels, *shape)."""
    rng = np.random.default_rng(seed)
    truth = (rng.random((len(IDS), len(NAMES), *shape)) < 0.4).astype(np.uint8)
    return truth, np.clip(0.3 + 0.3 * truth + rng.normal(0, 0.2, truth.shape), 0, 1).astype(np.float32)


def stacks(folder, samples, ext=".nii.gz", axis=-1, **options):
    """A file for each sample, with its channels along `axis`."""
    for name, channels in zip(IDS, samples, strict=False):
        save(folder / f"{name}{ext}", np.ascontiguousarray(np.moveaxis(channels, 0, axis)), **options)
    return folder


def structures(folder, samples, ext=".nii.gz", names=NAMES, **options):
    """A folder for each sample, with a file for each class."""
    for name, channels in zip(IDS, samples, strict=False):
        for structure, mask in zip(names, channels, strict=True):
            save(folder / name / f"{structure}{ext}", mask, **options)
    return folder


def plain(folder, samples, ext=".nii.gz", **options):
    """A file for each sample, as it is."""
    for name, values in zip(IDS, samples, strict=False):
        save(folder / f"{name}{ext}", values, **options)
    return folder


def from_arrays(truth, pred, classes=NAMES, measures=(), ignore=(), **options):
    counts = MultiLabel(classes, measures=measures, ignore=ignore)
    counts.update(truth=truth, pred=pred, ids=IDS[: len(truth)], **options)
    return counts


def cells(truth, pred, kept=True):
    """By hand: [[TN, FP], [FN, TP]] of each channel."""
    axes = (0, *range(2, truth.ndim))
    counts = [[((truth == t) & (pred == p) & kept).sum(axes) for p in (0, 1)] for t in (0, 1)]
    return np.moveaxis(counts, -1, 0).tolist()
