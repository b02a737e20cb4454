"""Other ways to HD95 and to Boundary IoU. Those for HD95 give it alone, where we give all five scores."""

import numpy as np
from scipy import ndimage


def crops(truth, pred, classes):
    """Both masks of each class, within their common box, which one pass over each input finds."""
    boxes = ndimage.find_objects(truth), ndimage.find_objects(pred)
    for k in classes:
        spans = zip(boxes[0][k - 1], boxes[1][k - 1], strict=True)
        box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in spans)
        yield truth[box] == k, pred[box] == k


def by_surface_distance(truth, pred, spacing, classes):
    import surface_distance as tool

    found = (tool.compute_surface_distances(truth == k, pred == k, spacing) for k in classes)
    return [tool.compute_robust_hausdorff(each, 95) for each in found]


def by_monai(truth, pred, spacing, classes):
    import torch
    from monai.metrics import compute_hausdorff_distance

    pairs = ([torch.from_numpy(side == k)[None, None] for side in (pred, truth)] for k in classes)
    return [compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing).item() for pair in pairs]


def by_medpy(truth, pred, spacing, classes):
    """MedPy does not crop by itself, as the other two do, and would take many minutes."""
    from medpy.metric.binary import hd95

    return [hd95(*pair, spacing) for pair in crops(truth, pred, classes)]


def by_pykdtree(truth, pred, spacing, classes):
    """In MONAI's convention."""
    from pykdtree.kdtree import KDTree

    found = []
    for pair in crops(truth, pred, classes):
        a, b = (np.argwhere(_border(mask)) * np.array(spacing) for mask in pair)
        found.append(max(np.percentile(KDTree(t).query(q)[0], 95) for q, t in ((a, b), (b, a))))
    return found


def _border(mask):
    inner = mask[1:-1, 1:-1, 1:-1] & mask[:-2, 1:-1, 1:-1] & mask[2:, 1:-1, 1:-1]
    inner &= mask[1:-1, :-2, 1:-1] & mask[1:-1, 2:, 1:-1] & mask[1:-1, 1:-1, :-2] & mask[1:-1, 1:-1, 2:]
    border = mask.copy()
    border[1:-1, 1:-1, 1:-1] &= ~inner
    return border


def by_eroding_each_class(truth, pred, classes, d):
    """The method of the paper's own code: a padded mask, eroded d times by 3x3."""
    import cv2

    def band(mask):
        padded = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
        return mask.view(np.uint8) - cv2.erode(padded, np.ones((3, 3), np.uint8), iterations=d)[1:-1, 1:-1]

    scored, found = truth < classes, []
    for k in range(classes):
        a, b = band(truth == k), band(pred == k) & scored
        found.append(np.count_nonzero(a & b) / max(np.count_nonzero(a | b), 1))
    return found


def by_opencv(truth, pred, classes, d):
    """All classes at once: a pixel is interior where the least and the greatest label around it are equal."""
    import cv2

    def bands(labels):
        square, edge = np.ones((2 * d + 1,) * 2, np.uint8), {"borderType": cv2.BORDER_CONSTANT}
        least = cv2.erode(labels, square, borderValue=0, **edge)
        greatest = cv2.dilate(labels, square, borderValue=255, **edge)
        return cv2.max(labels, cv2.compare(least, greatest, cv2.CMP_EQ))

    scored = cv2.compare(truth, classes, cv2.CMP_LT)
    table = cv2.calcHist([bands(truth), bands(pred)], [0, 1], scored, [256, 256], [0, 256, 0, 256])
    hits = table.diagonal().astype(float)
    return (hits / np.maximum(table.sum(0) + table.sum(1) - hits, 1))[:classes]
