"""The counts that a user gets by warping a prediction first."""

import subprocess
import sys

import numpy as np

from tests.helpers.needs import need


def after_rio_warp(truth, pred, folder, classes=3):
    """The matrix with a last column of missed pixels. Both rasters need a no-data tag."""
    rasterio, warped = need("rasterio"), folder / "warped.tif"
    rio = [sys.executable, "-c", "from rasterio.rio.main import main_group; main_group()"]
    subprocess.run([*rio, "warp", pred, warped, "--like", truth, "--resampling", "nearest"], check=True)
    with rasterio.open(truth) as first, rasterio.open(warped) as second:
        true, predicted = first.read(1), second.read(1)
        kept = true != first.nodata
        predicted = np.where(predicted == second.nodata, classes, predicted)
    cells = true[kept].astype(np.int16) * (classes + 1) + predicted[kept].astype(np.int16)
    return np.bincount(cells, minlength=classes * (classes + 1)).reshape(classes, -1)
