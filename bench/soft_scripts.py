"""The scripts that a user would write for channels or soft masks: `python soft_scripts.py KIND TRUTH PRED`.

Each prints JSON. They import no segscore, and only the libraries that they use.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np


def in_pool(function, *columns):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ProcessPoolExecutor(cores) as pool:
        return list(pool.map(function, *columns, chunksize=max(1, len(columns[0]) // (16 * cores))))


def overlap(truth, pred):
    return np.count_nonzero(truth & pred), np.count_nonzero(truth) + np.count_nonzero(pred)


def volume(path):
    import nibabel

    return np.asarray(nibabel.load(path).dataobj)


def image(path):
    from PIL import Image

    return np.asarray(Image.open(path)).ravel()


def channels(truth, pred):
    first, second = volume(truth), volume(pred)
    return [overlap(first[..., k] > 0, second[..., k] > 0) for k in range(first.shape[-1])]


def bands(truth, pred):
    import rasterio

    with rasterio.open(truth) as first, rasterio.open(pred) as second:
        return list(map(overlap, first.read() > 0, second.read() > 127))


def structures(truth, pred):
    return [overlap(volume(path) > 0, volume(pred / path.name) > 0) for path in sorted(truth.iterdir())]


def against_a_map(truth, pred):
    labels = volume(truth)
    return [overlap(labels == k, volume(path) > 0) for k, path in enumerate(sorted(pred.iterdir()), 1)]


def dice(function, truths, preds):
    hits, sizes = np.sum(in_pool(function, truths, preds), axis=0).T
    return {"dice": (2 * hits / sizes).tolist()}


def pixels(truth, pred):
    return image(truth) > 0, np.load(pred).ravel() if pred.suffix == ".npy" else image(pred)


def scikit_learn(truths, preds):
    from sklearn.metrics import average_precision_score, roc_auc_score

    truth, scores = map(np.concatenate, zip(*in_pool(pixels, truths, preds), strict=True))
    return {
        "auroc": roc_auc_score(truth, scores),
        "average_precision": average_precision_score(truth, scores),
    }


def histogram(truth, pred):
    positive, scores = pixels(truth, pred)
    return np.bincount(2 * scores.astype(np.intp) + positive, minlength=512)


def histograms(truths, preds):
    """For scores of 8 bits, by someone who knows that sorting is not needed."""
    negatives, positives = sum(in_pool(histogram, truths, preds)).reshape(-1, 2)[::-1].T.astype(float)
    hits, false = np.cumsum(positives), np.cumsum(negatives)
    return {
        "auroc": negatives @ (hits - positives / 2) / (hits[-1] * false[-1]),
        "average_precision": positives @ (hits / np.maximum(hits + false, 1)) / hits[-1],
    }


if __name__ == "__main__":
    script = globals()[sys.argv[1]]
    sides = [sorted(Path(folder).iterdir()) for folder in sys.argv[2:]]
    print(json.dumps(script(*sides) if script in (scikit_learn, histograms) else dice(script, *sides)))
