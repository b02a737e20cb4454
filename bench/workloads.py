"""Inputs for the benchmarks, as NumPy arrays, and our side of a race."""

from functools import lru_cache

import numpy as np

import segscore
from segscore.files.synthetic import scene, void_for

IMAGE = 1024, 2048
_DISTINCT = 16  # Enough scenes that no branch predictor learns them.


@lru_cache(maxsize=2)
def _scenes(classes, shape, count):
    return np.stack([scene(shape, classes, seed=seed) for seed in range(count)], axis=1)


def masks(kind, classes, images, shape=IMAGE):
    """Truth and prediction of `images` images in the narrowest dtype: "scenes", "noise" or "constant"."""
    dtype = np.uint8 if classes < 256 else np.int16
    if kind == "scenes":
        pair = _scenes(classes, shape, min(images, _DISTINCT))[:, np.arange(images) % _DISTINCT]
    elif kind == "noise":
        pair = np.random.default_rng(0).integers(classes, size=(2, images, *shape), dtype=dtype)
    else:
        pair = np.ones((2, images, *shape), dtype)
    return np.ascontiguousarray(pair[0]), np.ascontiguousarray(pair[1])


def logits(kind, pred, classes):
    """float32 scores, classes second. "smooth" ones have `pred` as their argmax; "noisy" ones are random."""
    scores = np.random.default_rng(0).random((len(pred), classes, *pred.shape[1:]), np.float32)
    if kind == "smooth":
        scores = scores[..., :1, :1] + scores * np.float32(0.01)
        np.put_along_axis(scores, pred[:, None].astype(np.intp), 4, axis=1)
    return scores


def typed_masks(kind, classes, images, dtypes, shape=IMAGE):
    """`masks` with a dtype per side; None keeps the narrowest."""
    pair = masks(kind, classes, images, shape)
    return [each.astype(dtype or each.dtype, copy=False) for each, dtype in zip(pair, dtypes, strict=True)]


def updater(classes, **inputs):
    """A function that updates one accumulator, and one that gives the matrix of a single update."""
    counts = segscore.ConfusionMatrix(
        classes, ignore=() if isinstance(classes, segscore.Labels) else void_for(classes)
    )

    def once():
        counts.reset()
        counts.update(**inputs)
        return counts.matrix

    return lambda: counts.update(**inputs), once
