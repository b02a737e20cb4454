"""Folders of generated masks for the file benchmarks. They are kept, since they take a while to write."""

import shutil
from functools import cache

import numpy as np
from PIL import Image

import segscore
from segscore.files.synthetic import VOID, scene

CITYSCAPES = segscore.preset("cityscapes", truth="raw")
COLORS = np.array([color for color, index in CITYSCAPES.colors.items() if index is not None], np.uint8)
RAW_IDS = np.zeros(256, np.uint8)
RAW_IDS[:19] = [value for value, index in CITYSCAPES.truth_map.items() if index is not None]
SIDES = ("truth", "pred")

_scene = cache(scene)


def _pillow(path, mask, side):
    Image.fromarray(mask).save(path)


def _opencv(path, mask, side):
    import cv2

    cv2.imwrite(str(path), mask)


def _rgb(path, mask, side):
    _pillow(path, COLORS[mask] if side == "pred" else mask, side)


def _raw(path, mask, side):
    _pillow(path, RAW_IDS[mask], side)


def _geotiff(path, mask, side, size=None, pred_grid=None):
    """The mask, repeated to fill `size` pixels a side.

    `pred_grid` has a prediction's own CRS and transform.
    """
    import rasterio

    height, width = (size, size) if size else mask.shape
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 300000, 0, -10, 5000000)}
    if pred_grid and side == "pred":
        grid = {"crs": pred_grid[0], "transform": rasterio.Affine(*pred_grid[1])}
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "nodata": VOID}
    band = np.tile(mask, (1, -(-width // mask.shape[1])))[:, :width]
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="uint8", **grid, **layout) as file:
        for top in range(0, height, len(band)):
            rows = band[: height - top]
            file.write(rows, 1, window=((top, top + len(rows)), (0, width)))


def _nifti(path, mask, side):
    import nibabel

    slices = [np.roll(mask, k, (0, 1)) for k in range(200)]
    nibabel.save(nibabel.Nifti1Image(np.stack(slices, -1), np.diag([0.8, 0.8, 1.5, 1])), path)


def _itk(path, mask, side):
    import SimpleITK

    image = SimpleITK.GetImageFromArray(np.stack([np.roll(mask, k, (0, 1)) for k in range(200)]))
    SimpleITK.WriteImage(image, path, useCompression=True)


def _npz(path, mask, side):
    np.savez_compressed(path, np.stack([np.roll(mask, k, (0, 1)) for k in range(16)], -1))


def _pbm(path, mask, side):
    Image.fromarray(mask % 2 == 1).save(path)


def _points(path, mask, side):
    mask.tofile(path)


# Both reach beyond the truth of a large raster on two sides, and fall short on the others.
_SHIFTED, _IN_DEGREES = (
    ("EPSG:32633", (9, 0, 299003, 0, -9, 5001007)),
    ("EPSG:4326", (1.2e-4, 0, 12.4, 0, -9e-5, 45.2)),
)

# The writer, the extension, the shape, the number of pairs, and how many of them differ.
SETS = {
    "pillow": (_pillow, ".png", (1024, 2048), 500, 20),
    "pillow-50": (_pillow, ".png", (1024, 2048), 50, 20),
    "opencv": (_opencv, ".png", (1024, 2048), 500, 20),
    "rgb": (_rgb, ".png", (1024, 2048), 500, 20),
    "raw": (_raw, ".png", (1024, 2048), 500, 20),
    "small": (_pillow, ".png", (128, 128), 20_000, 200),
    "geotiff": (_geotiff, ".tif", (1024, 2048), 100, 20),
    "small-geotiff": (_geotiff, ".tif", (256, 256), 1000, 20),
    "many-geotiff": (_geotiff, ".tif", (1024, 2048), 1000, 20),
    "many-small-geotiff": (_geotiff, ".tif", (256, 256), 10_000, 20),
    "large-geotiff": (lambda *given: _geotiff(*given, 40_000), ".tif", (1024, 2048), 1, 1),
    "nifti": (_nifti, ".nii.gz", (512, 512), 16, 2),
    "nrrd": (_itk, ".nrrd", (512, 512), 16, 2),
    "mha": (_itk, ".mha", (512, 512), 16, 2),
    "npz": (_npz, ".npz", (200, 200), 3000, 20),
    "pgm": (_pillow, ".pgm", (1024, 2048), 200, 20),
    "pbm": (_pbm, ".pbm", (1024, 2048), 500, 20),
    "bin": (_points, ".bin", (32, 1085), 6019, 200),
    "large-shifted": (lambda *given: _geotiff(*given, 40_000, _SHIFTED), ".tif", (1024, 2048), 1, 1),
    "large-projected": (lambda *given: _geotiff(*given, 40_000, _IN_DEGREES), ".tif", (1024, 2048), 1, 1),
}


def file_set(root, name):
    """The truth's and the prediction's folder."""
    write, extension, shape, pairs, distinct = SETS[name]
    folder = root / name
    if not (folder / "colors.npy").exists():
        for which, side in enumerate(SIDES):
            (folder / side).mkdir(parents=True, exist_ok=True)
            paths = [folder / side / f"{k:06}{extension}" for k in range(pairs)]
            for k, path in enumerate(paths):
                if k < distinct:
                    write(path, _scene(shape, seed=k)[which], side)
                else:
                    shutil.copyfile(paths[k % distinct], path)
        np.save(folder / "colors.npy", COLORS)
    return [str(folder / side) for side in SIDES]
