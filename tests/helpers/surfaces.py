"""Surface distances by brute force, and pairs of masks that are hard on them."""

import itertools
import math

import numpy as np
from hypothesis import strategies as st

import segscore
from segscore.measures import Surface
from segscore.measures.surface.areas import corner_areas

CONVENTIONS = "deepmind", "monai", "medpy"
SCORES = "hd", "hd95", "assd", "masd", "nsd"


def scores_of(truth, pred, spacing, tolerance, convention, labels=6, **options):
    """`SampleScores` of one sample. No axis has 6 entries, so no mask passes for one-hot."""
    counts = segscore.ConfusionMatrix(labels, measures=[Surface(tolerance, convention, **options)])
    counts.update(truth=truth[None], pred=pred[None], spacing=spacing)
    return counts.sample_scores()


def five(scores, place, sample=0):
    return [float(getattr(scores, name)[sample, place]) for name in SCORES]


def border_voxels(mask, _):
    padded, interior = np.pad(mask, 1), mask.copy()
    for axis, step in itertools.product(range(mask.ndim), (-1, 1)):
        interior &= np.roll(padded, step, axis)[(slice(1, -1),) * mask.ndim]
    places = np.argwhere(mask & ~interior)
    return places, np.ones(len(places))


def corners(mask, spacing):
    """An image's contour is as long as the wall of a unit's height on it is large."""
    padded, code = np.pad(mask, 1).astype(int), 0
    for vertex, offset in enumerate(itertools.product((0, 1), repeat=3)):
        window = (slice(k, k + n + 1) for k, n in zip(offset[-mask.ndim :], mask.shape, strict=True))
        code = code + (padded[tuple(window)] << vertex)
    mixed = (code > 0) & (code < 255)
    return np.argwhere(mixed), corner_areas((1.0, *spacing)[-3:])[code[mixed]]


def brute_force(truth, pred, spacing, tolerance, convention):
    """`SCORES` of two boolean masks, from the distance of every element to every other."""
    if not (truth.any() and pred.any()):
        return [math.inf] * 4 + [0] if truth.any() or pred.any() else [math.nan] * 5
    elements = corners if convention == "deepmind" else border_voxels
    (a, w), (b, v) = elements(truth, spacing), elements(pred, spacing)
    d, e = nearest(a, b, spacing), nearest(b, a, spacing)
    both, weights = np.concatenate([d, e]), np.concatenate([w, v])
    hd95 = {
        "deepmind": max(weighted_95(d, w), weighted_95(e, v)),
        "monai": max(np.percentile(d, 95), np.percentile(e, 95)),
        "medpy": np.percentile(both, 95),
    }[convention]
    kind = np.float32 if convention == "monai" else np.float64
    return [
        both.max(),
        hd95,
        np.average(both, weights=weights),
        (np.average(d, weights=w) + np.average(e, weights=v)) / 2,
        np.average(both.astype(kind) <= kind(tolerance), weights=weights),
    ]


def nearest(queries, targets, spacing):
    parts = np.array_split(queries, 1 + len(queries) * len(targets) // 10**6)
    return np.concatenate([np.sqrt((((q[:, None] - targets) * spacing) ** 2).sum(2).min(1)) for q in parts])


def weighted_95(distances, weights):
    order = np.argsort(distances)
    return distances[order][np.searchsorted(np.cumsum(weights[order]) / weights.sum(), 0.95 - 1e-12)]


def shapes_in(rng, shape, classes):
    """A mask of a few boxes, balls, shells, single voxels and patches of noise. Many touch the border."""
    mask, grid = np.zeros(shape, np.uint8 if classes < 256 else np.int16), np.indices(shape)
    for _ in range(rng.integers(7)):
        centre, radius = rng.integers(shape), rng.random(len(shape)) ** 2 * shape + 0.5
        offsets = abs(np.moveaxis(grid, 0, -1) - centre) / radius
        box, ball = offsets.max(-1) <= 1, np.linalg.norm(offsets, axis=-1)
        noise = box & (rng.random(shape) < rng.choice([0.02, 0.5]))
        kinds = box, ball <= 1, abs(ball - 0.9) < 0.1, noise, ball == 0
        mask[kinds[rng.integers(len(kinds))]] = rng.integers(1, classes)
    return mask


@st.composite
def cases(draw, classes=2, thin=True):
    """Truth, prediction and spacing. Rows are both shorter and longer than a word of 64 voxels."""
    rng, axes = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.sampled_from([2, 3, 3]))
    lengths = [1, 2, 5, 9, 14][not thin :] if axes == 3 else [1, 3, 17, 40, 70][not thin :]
    shape = rng.choice(lengths, axes)
    if rng.random() < 0.5:
        shape[rng.integers(axes)] = rng.choice([62, 63, 64, 65, 130])
    truth, pred = shapes_in(rng, shape, classes), shapes_in(rng, shape, classes)
    if rng.random() < 0.4:
        pred = np.where(pred > 0, pred, np.roll(truth, 1, rng.integers(axes)))
    spacing = rng.uniform(0.3, 5, axes) if rng.random() < 0.7 else np.ones(axes)
    return truth, pred, tuple(spacing.tolist())
