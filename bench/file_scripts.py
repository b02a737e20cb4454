"""The scripts that a user would write to score two folders: `python file_scripts.py KIND TRUTH PRED`.

Each prints JSON. They import no segscore, and only the libraries that they use.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

CLASSES = 19


def recipe(truth, pred):
    kept = (truth >= 0) & (truth < CLASSES)
    return np.bincount(CLASSES * truth[kept].astype(int) + pred[kept], minlength=CLASSES**2)


def png(truth, pred):
    from PIL import Image

    return recipe(np.asarray(Image.open(truth)), np.asarray(Image.open(pred)))


@cache
def _color_table(folder):
    table = np.zeros(1 << 24, np.uint8)
    table[np.load(folder.with_name("colors.npy")) @ [65536, 256, 1]] = range(CLASSES)
    return table


def rgb(truth, pred):
    from PIL import Image

    colors = np.asarray(Image.open(pred)).astype(np.int32)
    packed = colors[..., 0] << 16 | colors[..., 1] << 8 | colors[..., 2]
    return recipe(np.asarray(Image.open(truth)), _color_table(pred.parent)[packed])


def geotiff(truth, pred, window=None):
    import rasterio

    with rasterio.open(truth) as first, rasterio.open(pred) as second:
        return recipe(first.read(1, window=window), second.read(1, window=window))


def nifti(truth, pred):
    import nibabel

    # Walking a Fortran-ordered volume in C order is several times slower, so spare the script that.
    return recipe(*(np.asarray(nibabel.load(path).dataobj).ravel("F") for path in (truth, pred)))


def itk(truth, pred):
    import SimpleITK

    images = SimpleITK.ReadImage(truth), SimpleITK.ReadImage(pred)
    return recipe(*map(SimpleITK.GetArrayViewFromImage, images))


def npz(truth, pred):
    return recipe(np.load(truth)["arr_0"], np.load(pred)["arr_0"])


def points(truth, pred):
    return recipe(np.fromfile(truth, np.uint8), np.fromfile(pred, np.uint8))


def in_pool(function, *columns):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ProcessPoolExecutor(cores) as pool:
        counts = sum(pool.map(function, *columns, chunksize=max(1, len(columns[0]) // (16 * cores))))
    return {"matrix": counts.reshape(CLASSES, CLASSES).tolist()}


def large_geotiff(truths, preds):
    import rasterio

    with rasterio.open(truths[0]) as file:
        height, width = file.shape
    tops, lefts = range(0, height, 2048), range(0, width, 2048)
    windows = [((y, min(y + 2048, height)), (x, min(x + 2048, width))) for y in tops for x in lefts]
    return in_pool(partial(geotiff, truths[0], preds[0]), windows)


def cityscapes_scripts(truths, preds):
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as tool

    tool.args.evalInstLevelScore = tool.args.JSONOutput = False
    tool.args.quiet = True
    scores = tool.evaluateImgLists(list(map(str, preds)), list(map(str, truths)), tool.args)
    return {key: scores[key] for key in ("classScores", "categoryScores")}


if __name__ == "__main__":
    script = globals()[sys.argv[1]]
    sides = [sorted(Path(folder).iterdir()) for folder in sys.argv[2:]]
    whole = script in (large_geotiff, cityscapes_scripts)
    print(json.dumps(script(*sides) if whole else in_pool(script, *sides)))
