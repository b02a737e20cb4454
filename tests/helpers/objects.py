"""The scores of objects with sets of pixels and SciPy, and masks of objects to try them on."""

import itertools

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from tests.helpers.surfaces import brute_force

VOID = 255


def instances(rng, shape, classes, count=8, void=True):
    """Both sides' classes, and then their ids. Objects are moved, split, merged, lost or new."""
    truth, pred = np.zeros((2, 2, *shape), np.int64)

    def box(start, size):
        return slice(None), *(slice(max(a, 0), max(a + n, 0)) for a, n in zip(start, size, strict=True))

    def paint(side, start, size, label, number):
        side[box(start, size)] = np.reshape([label, number], (2, *[1] * len(shape)))

    for _ in range(count):
        start, size = (
            rng.integers(shape) - 1,
            1 + rng.integers(np.maximum(np.divide(shape, 2), 2).astype(int)),
        )
        label, number, fate = rng.integers(classes), rng.integers(1, count), rng.integers(6)
        if fate:
            paint(truth, start, size, VOID if void and fate == 1 else label, number)
        if fate != 2:
            paint(
                pred,
                start + rng.integers(2, size=len(shape)),
                size,
                label if fate < 5 else rng.integers(classes),
                number + 3,
            )
        if fate == 3:
            paint(
                pred,
                start,
                size // 2 + 1,
                VOID if void and rng.random() < 0.2 else label,
                rng.integers(1, count),
            )
    return truth[0], pred[0], truth[1], pred[1]


def masks_of(labels, ids, classes):
    """Each object of some classes as a set of pixels, by its class and id."""
    found = {}
    for pixel, key in enumerate(zip(labels.ravel().tolist(), ids.ravel().tolist(), strict=True)):
        if key[0] in classes:
            found.setdefault(key, set()).add(pixel)
    return found


def components(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[0]


def matching(true_objects, pred_objects, threshold):
    """TP, FP, FN and the sum of the matches' IoUs."""
    iou = np.array([[len(t & p) / len(t | p) for p in pred_objects] for t in true_objects])
    iou = iou.reshape(len(true_objects), len(pred_objects))
    gains = np.where(iou >= threshold, iou + iou.size, 0)
    hits = [each for each in iou[linear_sum_assignment(gains, maximize=True)] if each >= threshold]
    return len(hits), len(pred_objects) - len(hits), len(true_objects) - len(hits), sum(hits)


def aji(true_objects, pred_objects):
    """None where a tie could change it."""
    shared, joint, left = 0, 0, list(pred_objects)
    for t in true_objects:
        ranked = sorted(
            ((len(t & p) / len(t | p), k) for k, p in enumerate(pred_objects) if t & p), reverse=True
        )
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            return None
        best = pred_objects[ranked[0][1]] if ranked else set()
        shared, joint, left = (
            shared + len(t & best),
            joint + len(t | best),
            [p for p in left if p is not best],
        )
    joint += sum(map(len, left))
    return shared / joint if joint else np.nan


def panoptic(truth, pred, true_ids, pred_ids, classes, things, rule="coco", least=0):
    """TP, FP, FN and the sum of the matches' IoUs, for one class or group."""
    void = set(np.flatnonzero(truth == VOID).tolist())
    if rule == "kitti":
        pred, void = np.where(truth == VOID, VOID, pred), set()
    else:
        true_ids, pred_ids = true_ids * np.isin(truth, things), pred_ids * np.isin(pred, things)
    true_segments, predicted = (
        masks_of(truth, true_ids, classes),
        list(masks_of(pred, pred_ids, classes).values()),
    )
    crowds = set().union(*(mask for (_, number), mask in true_segments.items() if number == -1))
    true = [mask for (_, number), mask in true_segments.items() if number != -1]
    pairs = [(t, p, len(t & p) / len(t | p - void)) for t, p in itertools.product(true, predicted)]
    hits = [pair for pair in pairs if pair[2] > 0.5]
    missed = [t for t in true if len(t) >= least and all(t is not hit[0] for hit in hits)]
    false = [p for p in predicted if len(p) >= least and all(p is not hit[1] for hit in hits)]
    return (
        len(hits),
        sum(2 * len(p & (void | crowds)) <= len(p) for p in false),
        len(missed),
        sum(hit[2] for hit in hits),
    )


def lesion_scores(truth, pred, spacing, dilation, least):
    """Lesion-wise Dice, HD95 and F1 of two boolean masks."""
    neighbours = ndimage.generate_binary_structure(truth.ndim, 2)
    zones = components(ndimage.binary_dilation(truth, neighbours, dilation) if dilation else truth)
    parts, dice, hd95 = components(pred), [], []
    for zone in range(1, zones.max() + 1):
        lesion, near = truth & (zones == zone), pred & np.isin(parts, parts[zones == zone])
        if lesion.sum() * np.prod(spacing) > least:
            dice.append(2 * (lesion & near).sum() / (lesion.sum() + near.sum()))
            hd95.append(brute_force(lesion, near, spacing, 0, "deepmind")[1])
    false, found = len(set(parts[pred]) - set(parts[zones > 0])), np.isfinite(hd95).sum()
    cases = len(dice) + false
    distances = np.nan_to_num(hd95, posinf=374).sum() + 374 * false
    return (sum(dice) / cases, distances / cases, 2 * found / (cases + found)) if cases else (1, 0, 1)
