"""`segscore eval` on overlapping masks and on soft ones, as a whole process, against users' scripts."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.test_files import POOL, ours, run
from segscore.files.synthetic import scene

STRUCTURES = [f"organ_{k:02}" for k in range(1, 33)]
BY_CLASS = "{id}/{class}.nii.gz"
CURVES = ["--binary", "--scores", "auroc,average_precision"]


def label_volume(side):
    """Blocks of 32 organs in the middle of a scan. A prediction's are a little off."""
    labels = np.zeros((256, 256, 160), np.uint8, order="F")
    labels[48:208, 48:208, 16:144] = np.kron(
        np.arange(1, 33).reshape(4, 4, 2), np.ones((40, 40, 64), np.uint8)
    )
    return np.roll(labels, (3 * side, 2 * side), (0, 2))


def nifti(path, values):
    import nibabel

    nibabel.save(nibabel.Nifti1Image(values.astype(np.uint8), np.diag([1.5, 1.5, 1.5, 1])), path)


def write_channels(path, side):
    labels = label_volume(side)
    nifti(path, np.stack([labels > 8 * k for k in range(4)], -1))


def write_structures(path, side):
    path.mkdir(exist_ok=True)
    labels = label_volume(side)
    for k, name in enumerate(STRUCTURES, 1):
        nifti(path / f"{name}.nii.gz", labels == k)


def write_map(path, side):
    nifti(path, label_volume(side))


def soft(side, shape=(1024, 1024), remainder=0):
    """A mask of 0 and 1, or noisy probabilities of it."""
    mask = scene(shape)[side] % 4 == remainder
    noise = np.random.default_rng(remainder).normal(0, 1.5, shape)
    return (1 / (1 + np.exp(2 - 4 * mask - noise)) if side else mask).astype(np.float32)


def write_bands(path, side):
    import rasterio

    bands = np.stack([255 * soft(side, remainder=k) for k in range(4)]).astype(np.uint8)
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 300000, 0, -10, 5000000)}
    layout = {"tiled": True, "compress": "deflate", "photometric": "minisblack"}
    with rasterio.open(path, "w", "GTiff", 1024, 1024, 4, dtype="uint8", **grid, **layout) as file:
        file.write(bands)


def write_png(path, side):
    Image.fromarray((255 * soft(side)).astype(np.uint8)).save(path)


def write_floats(path, side):
    np.save(path, soft(side))


@pytest.fixture
def folder(request):
    """Writes some copies of one sample of a side, once, and gives their folder."""

    def written(write, extension, samples, side):
        root = request.config.cache.mkdir("soft_file_sets") / f"{write.__name__}-{samples}-{side}"
        if not root.exists():
            (unfinished := root.with_suffix(".new")).mkdir(exist_ok=True)
            first, *others = (unfinished / f"{k:04}{extension}" for k in range(samples))
            write(first, side)
            for path in others:
                (partial(shutil.copytree, dirs_exist_ok=True) if first.is_dir() else shutil.copy)(first, path)
            unfinished.rename(root)
        return str(root)

    return written


def script(name, sides):
    return partial(run, str(Path(__file__).with_name("soft_scripts.py")), name, *sides)


def agree(mine, theirs):
    return all(np.allclose(mine[name], value, rtol=0, atol=2e-4) for name, value in theirs.items())


# The title, the number of samples, each side's writer and extension, and our options.
MASKS = {
    "channels": ("32 NIfTI pairs of 256x256x160x4", 32, [(write_channels, ".nii.gz")] * 2, ["--multilabel"]),
    "bands": (
        "100 GeoTIFF pairs of 1024x1024, four soft bands",
        100,
        [(write_bands, ".tif")] * 2,
        ["--multilabel", "--threshold", "127"],
    ),
    "structures": (
        "8 scans of 256x256x160, 32 files on each side",
        8,
        [(write_structures, "")] * 2,
        ["--truth-pattern", BY_CLASS, "--pred-pattern", BY_CLASS],
    ),
    "against_a_map": (
        "8 scans of 256x256x160, a label map against 32 files",
        8,
        [(write_map, ".nii.gz"), (write_structures, "")],
        ["--classes", ",".join(["background", *STRUCTURES]), "--pred-pattern", BY_CLASS],
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_overlapping_masks(race, folder, name):
    title, samples, writers, options = MASKS[name]
    sides = [folder(*writer, samples, side) for side, writer in enumerate(writers)]
    rivals = {POOL: script(name, sides)}
    race(title, ours(sides, options), rivals, targets={POOL: 1}, agree=agree, rounds=3, warm=False)


@pytest.mark.parametrize(
    ("title", "write", "extension", "samples", "rival", "target"),
    [
        ("20 soft PNGs", write_png, ".png", 20, "scikit_learn", 5),
        ("20 arrays of float32", write_floats, ".npy", 20, "scikit_learn", 5),
        ("500 soft PNGs", write_png, ".png", 500, "histograms", 1),
    ],
    ids=["8-bits", "floats", "many"],
)
def test_curves(race, folder, title, write, extension, samples, rival, target):
    sides = [folder(write_png, ".png", samples, 0), folder(write, extension, samples, 1)]
    name = {"scikit_learn": "scikit-learn", "histograms": "histograms in a process pool"}[rival]
    race(
        f"AUROC and average precision, {title} of 1024x1024",
        ours(sides, CURVES),
        {name: script(rival, sides)},
        targets={name: target},
        agree=agree,
        rounds=3,
        warm=False,
    )
