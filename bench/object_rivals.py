"""Other ways to the counts of objects, each of which gives TP, FP and FN."""

import numpy as np

_OFFSET = 256**3


def panoptic_by_unique(true_ids, pred_ids, true_classes, pred_classes):
    """The method of panopticapi: one `np.unique` for the predicted areas, and one for the pairs.

    Id 0 is void.
    """
    areas = dict(zip(*(each.tolist() for each in np.unique(pred_ids, return_counts=True)), strict=True))
    pairs, pixels = np.unique(
        true_ids.astype(np.uint64) * _OFFSET + pred_ids.astype(np.uint64), return_counts=True
    )
    shared = {divmod(pair, _OFFSET): n for pair, n in zip(pairs.tolist(), pixels.tolist(), strict=True)}
    true_areas = {}
    for (true, _), n in shared.items():
        true_areas[true] = true_areas.get(true, 0) + n
    hits = [
        (true, pred)
        for (true, pred), n in shared.items()
        if true and true_classes[true] == pred_classes[pred]
        and 2 * n > true_areas[true] + areas[pred] - n - shared.get((0, pred), 0)
    ]  # fmt: skip
    left = areas.keys() - {pred for _, pred in hits}
    false = sum(2 * shared.get((0, pred), 0) <= areas[pred] for pred in left)
    return len(hits), false, len(true_areas.keys() - {0}) - len(hits)


def by_stardist(true_ids, pred_ids, threshold):
    from stardist.matching import matching

    found = matching(true_ids, pred_ids, threshold)
    return found.tp, found.fp, found.fn


def by_a_table(true_ids, pred_ids, threshold):
    """For thresholds above 0.5: a dense table if the ids are few, and otherwise a sort."""
    true_ids, pred_ids = true_ids.ravel(), pred_ids.ravel()
    height, width = int(true_ids.max()) + 1, int(pred_ids.max()) + 1
    if height * width <= 4 * true_ids.size:
        table = np.bincount(true_ids.astype(np.int64) * width + pred_ids, minlength=height * width).reshape(
            height, width
        )
        (rows, columns), true_areas, pred_areas = np.nonzero(table), table.sum(1), table.sum(0)
        pixels = table[rows, columns]
    else:
        pairs, pixels = np.unique(true_ids.astype(np.int64) * width + pred_ids, return_counts=True)
        rows, columns = np.divmod(pairs, width)
        true_areas, pred_areas = np.bincount(rows, pixels), np.bincount(columns, pixels)
    iou = pixels / (true_areas[rows] + pred_areas[columns] - pixels)
    hits = np.count_nonzero((iou >= threshold) & (rows > 0) & (columns > 0))
    return hits, np.count_nonzero(pred_areas[1:]) - hits, np.count_nonzero(true_areas[1:]) - hits


def by_cc3d(truth, pred, threshold):
    """For two classes."""
    import cc3d

    return by_a_table(cc3d.connected_components(truth), cc3d.connected_components(pred), threshold)


def by_opencv(truth, pred, threshold):
    import cv2

    return by_a_table(cv2.connectedComponents(truth)[1], cv2.connectedComponents(pred)[1], threshold)


def lesions_by_scipy(truth, pred):
    """Lesion-wise Dice and HD95 as BraTS does them."""
    import cc3d
    import surface_distance
    from scipy import ndimage

    zones = cc3d.connected_components(
        ndimage.binary_dilation(truth, ndimage.generate_binary_structure(3, 2), 3)
    )
    parts, dice, distances, touched = cc3d.connected_components(pred), 0, 0, set()
    lesions = 0
    for zone, box in enumerate(ndimage.find_objects(zones), 1):
        near = set(np.unique(parts[box][zones[box] == zone]).tolist()) - {0}
        touched |= near
        if np.count_nonzero(truth[box] & (zones[box] == zone)) > 50:
            lesions, distances = lesions + 1, distances + 374 * (not near)
            if near:
                lesion, predicted = truth & (zones == zone), np.isin(parts, list(near))
                dice += (
                    2
                    * np.count_nonzero(lesion & predicted)
                    / (np.count_nonzero(lesion) + np.count_nonzero(predicted))
                )
                found = surface_distance.compute_surface_distances(lesion, predicted, (1, 1, 1))
                distances += surface_distance.compute_robust_hausdorff(found, 95)
    false = int(parts.max()) - len(touched)
    return dice / (lesions + false), (distances + 374 * false) / (lesions + false)
