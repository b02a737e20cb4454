"""One label map, written by the real libraries in every way that is read, and each file paired with each."""

import itertools
import warnings

import numpy as np
import pytest
import tifffile
from PIL import Image

import segscore
from tests.helpers.masks import UTM, optimised, save, with_palette
from tests.helpers.needs import need

cv2, nibabel, itk, rasterio = map(need, ["cv2", "nibabel", "SimpleITK", "rasterio"])
CLASSES = 8
DISPLAY = [(30 * k, 255 - 30 * k, 99) for k in range(CLASSES)]
# What ITK makes of an image with no place: its x and y run the other way than NIfTI's.
AFFINE = np.diag([-1.0, -1, 1, 1])
MEDICAL = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")


def pillow(**options):
    return lambda path, values: Image.fromarray(values).save(path, **options)


def opencv(convert=np.asarray):
    return lambda path, values: cv2.imwrite(str(path), convert(values))


def by_tifffile(dtype=np.uint8, **options):
    return lambda path, values: tifffile.imwrite(path, values.astype(dtype), **options)


def by_itk(dtype=np.uint8, compress=False):
    return lambda path, values: itk.WriteImage(itk.GetImageFromArray(values.astype(dtype)), path, compress)


def by_nibabel(dtype=np.uint8, kind="Nifti1Image", turned=False):
    def write(path, values):
        image = getattr(nibabel, kind)(np.atleast_3d(values.T).astype(dtype), AFFINE)
        nibabel.save(nibabel.as_closest_canonical(image) if turned else image, path)

    return write


def reoriented(code):
    def write(path, values):
        itk.WriteImage(itk.DICOMOrient(itk.GetImageFromArray(np.atleast_3d(values.T).T), code), path)

    return write


def ranked(path, values):
    """As optimisers do: a palette of the greys in use, here from light to dark."""
    greys, indices = np.unique(values, return_inverse=True)
    with_palette(path, len(greys) - 1 - indices.reshape(values.shape), greys[::-1])


def rgb(values):
    return np.dstack([values] * 3)


def pages(**options):
    def write(path, values):
        first, *rest = map(Image.fromarray, values)
        first.save(path, save_all=True, append_images=rest, **options)

    return write


def one_by_one(path, values):
    with tifffile.TiffWriter(path) as file:
        for page in values:
            file.write(page)


def gdal_pages(path, values):
    for number, page in enumerate(values):
        save(path, page, append_subdataset=number > 0, compress="deflate")


EITHER = {
    "numpy.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values, ">i4")),
    "tifffile.tif": by_tifffile(),
    "big.tif": by_tifffile(np.int16, bigtiff=True, byteorder=">", compression="zlib", tile=(16, 16)),
    "imagej.tif": by_tifffile(np.float32, imagej=True),
    "tifffile.ome.tif": by_tifffile(np.uint16),
    "itk.tif": by_itk(compress=True),
    "itk.nii.gz": by_itk(),
    "itk.nii": by_itk(np.float32),
    "nibabel.nii.gz": by_nibabel(),
    "second.nii": by_nibabel(np.int16, "Nifti2Image"),
    "itk.nrrd": by_itk(compress=True),
    "apart.nhdr": by_itk(np.int16),
    "itk.mha": by_itk(np.uint16, compress=True),
    "other.mhd": by_itk(np.float32),
    "numpy.npz": np.savez_compressed,
}
IMAGES = {
    **{f"pillow{ext}": pillow() for ext in (".png", ".gif", ".bmp", ".tif")},
    **{f"opencv{ext}": opencv() for ext in (".png", ".bmp", ".tif")},
    **{f"opencv-rgb{ext}": opencv(rgb) for ext in (".png", ".bmp", ".tif", ".webp")},
    **{f"ranked{ext}": ranked for ext in (".png", ".gif", ".bmp", ".tif")},
    **{
        f"display{e}": lambda path, v: with_palette(path, v, DISPLAY)
        for e in (".png", ".gif", ".bmp", ".tif")
    },
    "pillow.pgm": pillow(),
    "deep.pgm": opencv(lambda values: values.astype(np.uint16)),
    "text.pgm": lambda path, values: cv2.imwrite(str(path), values, [cv2.IMWRITE_PXM_BINARY, 0]),
    "plain.gif": pillow(optimize=False),
    "pillow.webp": pillow(lossless=True),
    "lzw.tif": pillow(compression="tiff_lzw"),
    "deep.png": opencv(lambda values: values.astype(np.uint16)),
    "alpha.png": lambda path, values: save(path, np.dstack([values, values * 0 + 255])),
    "optipng.png": lambda path, values: optimised(save(path, values)),
    "optipng-rgb.png": lambda path, values: optimised(save(path, rgb(values))),
    "itk.png": by_itk(),
    "geo.tif": lambda path, values: save(path, values, **UTM, nodata=255, compress="deflate"),
    "nibbles.tif": lambda path, values: save(path, values, nbits=4),
    "planes.tif": lambda path, v: tifffile.imwrite(path, [v] * 3, photometric="rgb", planarconfig="separate"),
}
STACKS = {
    "pillow.tif": pages(),
    "lzw.tif": pages(compression="tiff_lzw"),
    "opencv.tif": lambda path, values: cv2.imwritemulti(str(path), list(values)),
    "one-directory.tif": by_tifffile(np.uint16, imagej=True, truncate=True, byteorder=">"),
    "truncated.tif": by_tifffile(truncate=True),
    "appended.tif": one_by_one,
    "gdal.tif": gdal_pages,
}


def written(folder, writers, values):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, write in writers.items():
            write(folder / name, values)
    return [folder / name for name in writers]


def label_map(shape):
    rng = np.random.default_rng(shape)
    return rng.choice(np.array([0, 3, 4, 7], np.uint8), shape)


@pytest.mark.parametrize(
    "shape", [(13, 22), (16, 16), (12, 9, 17), (23, 14, 14), (11, 11, 11), (3, 9, 17), (4, 8, 8)], ids=str
)
def test_every_pair_scores_1_or_is_refused_for_its_axes(tmp_path, shape):
    values = label_map(shape)
    writers = EITHER | (IMAGES if len(shape) == 2 else STACKS)
    if shape[0] <= 4:  # tifffile cannot write colours without a directory for each slice.
        del writers["truncated.tif"], writers["one-directory.tif"]
    right = np.diag(np.bincount(values.ravel(), minlength=CLASSES))
    for truth, pred in itertools.product(written(tmp_path, writers, values), repeat=2):
        options = {"truth": truth, "pred": pred, "classes": CLASSES, "threads": 1}
        if sum(path.name.endswith(MEDICAL) for path in (truth, pred)) == 1 and len(set(shape)) < len(shape):
            with pytest.raises(ValueError, match=r"do not tell in which order.*nifti_axes='zyx'"):
                segscore.evaluate(**options)
            options["nifti_axes"] = "zyx"
        counts = segscore.evaluate(**options)
        # Two files of three equal planes are also two volumes, with the same scores.
        copies = 3 if truth.name == pred.name == "planes.tif" else 1
        assert np.array_equal(counts.matrix, copies * right), (truth.name, pred.name)


@pytest.mark.parametrize("shape", [(13, 22), (16, 16), (12, 9, 17), (11, 11, 11)], ids=str)
def test_volumes_in_any_orientation_and_arrays_in_nibabels_order(tmp_path, shape):
    values = label_map(shape)
    writers = {"itk.nii.gz": by_itk(), "nibabel.nii": by_nibabel(), "turned.nii": by_nibabel(turned=True)}
    writers |= {"itk.nrrd": by_itk(), "turned.mha": reoriented("PIR"), "turned.nhdr": reoriented("RAS")}
    files = written(tmp_path, writers, values)
    array = save(tmp_path / "a.npy", np.ascontiguousarray(values.T))
    for truth, pred in [*itertools.product(files, repeat=2), (files[0], array), (array, files[1])]:
        assert segscore.evaluate(truth=truth, pred=pred, classes=CLASSES).scores().miou == 1


@pytest.mark.parametrize(
    "options", [{}, {"threshold": 0.5}, {"threshold": 127, "truth_threshold": 127}], ids=str
)
def test_every_pair_of_black_and_white_masks(tmp_path, options):
    values = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (13, 22))
    one_bit = {
        f"1-bit{ext}": lambda path, v: Image.fromarray(v > 0).save(path)
        for ext in (".png", ".bmp", ".gif", ".tif", ".pbm")
    }
    writers = one_bit | {
        "grey.pgm": pillow(),
        "opencv.pbm": opencv(),
        "text.pbm": lambda path, v: cv2.imwrite(str(path), v, [cv2.IMWRITE_PXM_BINARY, 0]),
        "grey.png": pillow(),
        "pillow.gif": pillow(),
        "optipng.png": IMAGES["optipng.png"],
        "fax.tif": lambda path, v: Image.fromarray(v > 0).save(path, compression="group4"),
        "bools.tif": by_tifffile(bool),
        "bools.npy": lambda path, v: np.save(path, v > 0),
        "inverting.tif": by_tifffile(photometric="miniswhite"),
        "inverting.png": lambda path, v: with_palette(path, v, range(255, -1, -1)),
    }
    files = written(tmp_path, writers, values)
    right = np.diag(np.bincount(values.ravel() > 0))
    for truth, pred in itertools.product(files, repeat=2):
        counts = segscore.evaluate(truth=truth, pred=pred, mask=truth, binary=True, **options)
        assert counts.matrix.tolist() == [[0, 0], [0, right[1, 1]]], (truth.name, pred.name)
        counts = segscore.evaluate(truth=truth, pred=pred, binary=True, **options)
        assert np.array_equal(counts.matrix, right), (truth.name, pred.name)


def test_every_pair_of_point_labels(tmp_path):
    values = label_map((500,))
    writers = {"a.bin": save, "a.label": save, "a.npy": np.save, "a.npz": np.savez}
    for truth, pred in itertools.product(written(tmp_path, writers, values), repeat=2):
        counts = segscore.evaluate(truth=truth, pred=pred, classes=CLASSES)
        assert np.array_equal(counts.matrix, np.diag(np.bincount(values))), (truth.name, pred.name)
