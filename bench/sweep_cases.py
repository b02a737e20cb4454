"""Each score beyond the confusion matrix, with its rivals, on masks that nothing was tuned to.

A case takes the truth and the prediction as (samples, ...) arrays of `CLASSES` classes.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import segscore
from bench import measure_rivals, object_rivals
from segscore.measures import Boundary, Lesions, Objects, Panoptic, Surface, Volume

CLASSES = 6
FOREGROUND = list(range(1, CLASSES))
LABELS = segscore.Labels(CLASSES, mean_over=FOREGROUND)


class Case(NamedTuple):
    score: str  # As the adapter and `evaluate` call it.
    make: Callable  # A new accumulator.
    inputs: dict  # For its `update`.
    read: Callable  # From the accumulator to the answer.
    rivals: dict  # Functions that give the same answer from the NumPy arrays.
    tolerance: float = 1e-5


@cache
def fields(shape):
    """Two models' float32 scores (2, samples, classes, ...), whose argmax has ragged blobs of all sizes."""
    rng, (samples, *extent) = np.random.default_rng(7), shape

    def smooth(step):
        coarse = rng.standard_normal((samples * CLASSES, *(n // step + 3 for n in extent)), np.float32)
        fine = [ndimage.zoom(each, step, order=1)[tuple(map(slice, extent))] for each in coarse]
        return np.reshape(fine, (samples, CLASSES, *extent))

    truth = smooth(23) + smooth(7) / 4
    truth[:, 0] += 1
    return np.stack([truth, truth + smooth(5) / 5])


def masks(shape):
    return fields(shape).argmax(2).astype(np.uint8)


def _per_sample(function, *arrays, after=()):
    return lambda: [function(*sample, *after) for sample in zip(*arrays, strict=True)]


def _summed(function, *arrays, after=()):
    return lambda: np.sum(_per_sample(function, *arrays, after=after)(), axis=0)


def _matrix(measure, labels=LABELS):
    return partial(segscore.ConfusionMatrix, labels, measures=[measure])


def _totals(counts):
    found = counts.scores().objects
    return [np.nansum(found[name]) for name in ("tp", "fp", "fn")]


def _ids(sides, classes):
    """Ids for the components of these classes, as 10,000 x class + a number, and each other class + 1."""
    ids = sides.astype(np.int32) + 1
    for own, side in zip(ids.reshape(-1, *sides.shape[2:]), sides.reshape(-1, *sides.shape[2:]), strict=True):
        for k in classes:
            parts = ndimage.label(side == k)[0]
            own[parts > 0] = 10_000 * k + parts[parts > 0]
    return ids


def surface(shape, convention):
    truth, pred = masks(shape)
    spacing = (2.0, 0.7, 0.7)[-(len(shape) - 1) :]
    tools = {
        "deepmind": {"surface-distance": measure_rivals.by_surface_distance},
        "monai": {"MONAI": measure_rivals.by_monai},
        "medpy": {"MedPy on crops": measure_rivals.by_medpy},
    }[convention]
    if convention == "monai" and len(shape) == 4:
        tools["crops and pykdtree"] = measure_rivals.by_pykdtree
    return Case(
        "hd95",
        _matrix(Surface(1.0, convention)),
        {"truth": truth, "pred": pred, "spacing": spacing},
        lambda counts: counts.sample_scores().hd95[:, 1:],
        {name: _per_sample(tool, truth, pred, after=(spacing, FOREGROUND)) for name, tool in tools.items()},
    )


def boundary(shape):
    truth, pred = masks(shape)
    width = max(1, round(0.02 * float(np.hypot(*shape[1:]))))
    return Case(
        "boundary_iou",
        _matrix(Boundary(), CLASSES),
        {"truth": truth, "pred": pred},
        lambda counts: np.nan_to_num(counts.sample_scores().boundary_iou),
        {"OpenCV by hand": _per_sample(measure_rivals.by_opencv, truth, pred, after=(CLASSES, width))},
    )


def volume(shape):
    truth, pred = masks(shape)

    def sizes(*sides):
        return [np.bincount(side.ravel(), minlength=CLASSES)[1:] for side in sides]

    def read(counts):
        found = counts.sample_scores()
        return np.stack([found.truth_volume[:, 1:], found.pred_volume[:, 1:]], 1)

    inputs = {"truth": truth, "pred": pred}
    return Case(
        "volume_difference", _matrix(Volume()), inputs, read, {"np.bincount": _per_sample(sizes, truth, pred)}
    )


def objects(shape):
    sides = masks(shape) == 1
    true_ids, pred_ids = (np.stack([ndimage.label(each)[0] for each in side]) for side in sides)
    tools = {"StarDist": object_rivals.by_stardist, "NumPy by hand": object_rivals.by_a_table}
    return Case(
        "object_f1",
        _matrix(Objects(0.61), 2),
        {"truth": sides[0], "pred": sides[1], "truth_instances": true_ids, "pred_instances": pred_ids},
        _totals,
        {name: _summed(tool, true_ids, pred_ids, after=(0.61,)) for name, tool in tools.items()},
    )


def components(shape):
    truth, pred = (masks(shape) == 1).view(np.uint8)
    tools = {"cc3d": object_rivals.by_cc3d} | ({"OpenCV": object_rivals.by_opencv} if len(shape) == 3 else {})
    return Case(
        "object_f1",
        _matrix(Objects(0.61, components=True), 2),
        {"truth": truth, "pred": pred},
        _totals,
        {f"{name} and a table": _summed(tool, truth, pred, after=(0.61,)) for name, tool in tools.items()},
    )


def panoptic(shape):
    sides = masks(shape)
    true_ids, pred_ids = _ids(sides, (1, 2, 3))
    classes = {each: each // 10_000 or -each for each in np.unique([true_ids, pred_ids]).tolist()}
    rival = _summed(object_rivals.panoptic_by_unique, true_ids, pred_ids, after=(classes, classes))
    return Case(
        "pq",
        _matrix(Panoptic([1, 2, 3]), CLASSES),
        {"truth": sides[0], "pred": sides[1], "truth_instances": true_ids, "pred_instances": pred_ids},
        _totals,
        {"panopticapi's method": rival},
    )


def lesions(shape):
    truth, pred = fields(shape)[:, :, 1] > 0.7

    def read(counts):
        found = counts.sample_scores()
        return np.stack([found.lesion_dice[:, 1], found.lesion_hd95[:, 1]], 1)

    rivals = {"SciPy, cc3d and surface-distance": _per_sample(object_rivals.lesions_by_scipy, truth, pred)}
    return Case("lesion_dice", _matrix(Lesions(), 2), {"truth": truth, "pred": pred}, read, rivals)


def channels(shape):
    truth, logits = fields(shape)[0] > 0.5, fields(shape)[1]

    def by_hand():
        pred, count = logits > 0.5, np.count_nonzero
        planes = [(truth[:, k], pred[:, k]) for k in range(CLASSES)]
        return [2 * count(true & own) / (count(true) + count(own)) for true, own in planes]

    inputs = {"truth": truth, "logits": logits, "threshold": 0.5}
    make = partial(segscore.MultiLabel, CLASSES)
    return Case("dice", make, inputs, lambda counts: counts.scores().dice, {"NumPy by hand": by_hand})


def curves(shape):
    import torch
    from sklearn.metrics import roc_auc_score
    from torchmetrics.functional.classification import binary_auroc

    truth, logits = masks(shape)[0] == 1, np.ascontiguousarray(fields(shape)[1, :, 1])
    tensors = torch.from_numpy(logits), torch.from_numpy(truth).long()
    rivals = {
        "scikit-learn": lambda: roc_auc_score(truth.ravel(), logits.ravel()),
        "torchmetrics": lambda: binary_auroc(*tensors, validate_args=False).item(),
    }
    inputs = {"truth": truth, "logits": logits}
    return Case("auroc", segscore.Curves, inputs, lambda counts: counts.scores().auroc, rivals, 2e-4)


def calibration(shape):
    truth, logits = masks(shape)[0], 3 * fields(shape)[1]

    def by_hand():
        top = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
        gaps = (logits.argmax(1) == truth) - top
        return abs(np.bincount(np.minimum(top * 15, 14).astype(int).ravel(), gaps.ravel())).sum() / top.size

    make, inputs = partial(segscore.Calibration, CLASSES), {"truth": truth, "logits": logits}
    return Case("ece", make, inputs, lambda counts: counts.scores().ece, {"NumPy by hand": by_hand})


# Each with the numbers of axes that a sample may have.
CASES = {
    **{
        f"hd95, {name}": (partial(surface, convention=name), (2, 3))
        for name in ("deepmind", "monai", "medpy")
    },
    "boundary_iou": (boundary, (2,)),
    "volumes": (volume, (2, 3)),
    "objects from ids": (objects, (2, 3)),
    "objects from components": (components, (2, 3)),
    "pq": (panoptic, (2, 3)),
    "lesions": (lesions, (3,)),
    "multi-label": (channels, (2, 3)),
    "auroc": (curves, (2, 3)),
    "ece": (calibration, (2, 3)),
}
