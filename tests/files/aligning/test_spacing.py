"""The size of a pixel, on the axes of the truth as it is counted, and samples that must come whole."""

from math import nan

import numpy as np
import pytest
import tifffile

import segscore
from segscore.files.aligning.windows import Task, WindowReader, plan_tasks
from segscore.files.formats import image
from segscore.files.formats.tiff import rasters
from segscore.files.options import check_options
from segscore.files.pairing.pairs import Pair
from segscore.measures import Volume
from segscore.support.errors import InputError
from tests.helpers.masks import save
from tests.helpers.measures import LongestRun
from tests.helpers.needs import need

nibabel, itk = need("nibabel"), need("SimpleITK")
VOLUME = np.random.default_rng(0).integers(3, size=(16, 8, 9), dtype=np.uint8)
RASTER = np.ones((32, 16), np.uint8)
STEPS = (0.5, 0.75, 3.0)
AFFINE = np.diag([*STEPS, 1])
PLACE = {"crs": "EPSG:32633", "transform": (10, 0, 300000, 0, -20, 5000000)}


def volume(path, values=VOLUME, affine=AFFINE, unit="unknown", zooms=None):
    made = nibabel.Nifti1Image(values, affine)
    made.header.set_xyzt_units(unit)
    if zooms:
        made.header.set_zooms(zooms)
    nibabel.save(made, path)
    return path


def read(truth, pred, mask=None, *, planned=True, fields=None, **options):
    options = check_options(classes=3, **options)._replace(**{"measures": (Volume(),), **(fields or {})})
    pair = Pair("a", str(truth), str(pred), mask and str(mask))
    tasks = plan_tasks([pair], options) if planned else [Task(0, pair)]
    with WindowReader(options) as reader:
        return [window for task in tasks for window in reader.read(task)]


def spacing(*files, **options):
    """The steps and the unit."""
    (window,) = read(*files, **options)
    return window.spacing and window.spacing[:2]


def about(steps, unit="mm"):
    return pytest.approx(steps, nan_ok=True), unit


@pytest.mark.parametrize("affine", [np.diag([0.8, 0.7, 3.3, 1]), None], ids=["sform", "no form"])
def test_pixdim_is_given_as_it_is_stored(tmp_path, affine):
    path = volume(tmp_path / "a.nii.gz", affine=affine, zooms=(0.8, 0.7, 3.3))
    found = spacing(path, path)
    assert found == (tuple(map(float, nibabel.load(path).header.get_zooms())), "mm")
    assert {type(step) for step in found[0]} == {float}


@pytest.mark.parametrize(("unit", "factor"), [("meter", 1000), ("mm", 1), ("micron", 0.001)])
@pytest.mark.parametrize("zooms", [None, (1, 1, 1)], ids=["pixdim agrees", "the affine overrules it"])
def test_units_become_millimetres(tmp_path, unit, factor, zooms):
    path = volume(tmp_path / "a.nii", unit=unit, zooms=zooms)
    assert spacing(path, path) == about([step * factor for step in STEPS])


def test_a_pixdim_and_an_affine_that_disagree(tmp_path):
    path = volume(tmp_path / "a.nii", affine=np.eye(4), zooms=STEPS)
    assert spacing(path, path) == (STEPS, "mm") == (itk.ReadImage(path).GetSpacing(), "mm")
    path = volume(tmp_path / "b.nii", zooms=(2, 2, 2))
    with pytest.raises(ValueError, match=r"b.nii: its pixdim and its affine give .* 2 x 2 x 2 mm and 0.5 x"):
        spacing(path, path)
    assert spacing(path, path, fields={"spacing": STEPS}) is None


def test_an_oblique_volume_from_itk(tmp_path):
    made = itk.GetImageFromArray(VOLUME.T)
    made.SetSpacing(STEPS)
    made.SetDirection(itk.Euler3DTransform((0, 0, 0), 0.3, 0.2, 1.0).GetMatrix())
    itk.WriteImage(made, path := tmp_path / "a.nii.gz")
    itk.WriteImage(itk.DICOMOrient(made, "SAR"), turned := tmp_path / "b.nii.gz")
    assert spacing(path, turned) == (STEPS, "mm")
    assert spacing(turned, path) == (itk.ReadImage(turned).GetSpacing(), "mm")
    assert itk.ReadImage(turned).GetSpacing() != STEPS


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (2, 0, 1), (1, 0, 2)])
def test_the_only_header_is_put_on_the_truths_axes(tmp_path, order):
    array, header = save(tmp_path / "a.npy", VOLUME.transpose(order)), volume(tmp_path / "b.nii")
    turned = (tuple(STEPS[axis] for axis in order), "mm")
    assert spacing(array, header) == spacing(array, array, header) == turned
    assert spacing(header, array) == (STEPS, "mm")
    assert spacing(array, array) is None


def test_axes_of_length_1(tmp_path):
    one_slice, png = volume(tmp_path / "a.nii", VOLUME[..., :1]), save(tmp_path / "a.png", VOLUME[..., 0].T)
    assert spacing(one_slice, png) == (STEPS, "mm")
    assert spacing(png, one_slice) == ((0.75, 0.5), "mm")
    assert spacing(save(tmp_path / "a.npy", VOLUME[..., :1].T), one_slice) == (STEPS[::-1], "mm")
    assert spacing(save(tmp_path / "a.npy", VOLUME[None]), volume(tmp_path / "b.nii")) == about([nan, *STEPS])
    flat = volume(tmp_path / "c.nii", VOLUME[..., 0])
    assert spacing(flat, one_slice) == spacing(flat, flat) == about([0.5, 0.75, nan])


def test_time_has_no_length(tmp_path):
    series = np.stack([VOLUME, VOLUME], -1)
    path = volume(tmp_path / "a.nii", series)
    assert spacing(path, path) == about([*STEPS, nan])
    assert spacing(save(tmp_path / "a.npy", series.T), path) == about([nan, *STEPS[::-1]])


def test_headers_that_disagree(tmp_path):
    truth, pred = volume(tmp_path / "a.nii"), volume(tmp_path / "b.nii", affine=np.diag([0.5, 0.75, 3.01, 1]))
    with pytest.raises(InputError, match=r"0.5 x 0.75 x 3 mm in the truth .*a.nii.* 3.01 mm in .*b.nii"):
        spacing(truth, pred, align="index")
    assert spacing(truth, truth, pred, align="index") == (STEPS, "mm")
    assert spacing(truth, pred, align="index", fields={"spacing": (1, 1, 1)}) is None
    assert spacing(truth, pred, align="index", fields={"measures": ()}) is None
    close = volume(tmp_path / "c.nii", affine=np.diag([0.5, 0.75, 3.002, 1]))
    assert spacing(truth, close, align="index") == (STEPS, "mm")
    assert spacing(truth, volume(tmp_path / "d.nii", affine=np.eye(4)), align="index") == (STEPS, "mm")


def test_a_tilted_gantry_has_volumes_but_no_distances(tmp_path):
    sheared = AFFINE.copy()
    sheared[1, 2] = 1.5
    files = dict.fromkeys(["truth", "pred"], volume(tmp_path / "a.nii", affine=sheared))
    volumes = segscore.evaluate(**files, classes=3, scores="truth_volume").sample_scores().truth_volume
    assert volumes.sum() == pytest.approx(VOLUME.size * np.linalg.det(sheared))
    with pytest.raises(ValueError, match="not at right angles"):
        segscore.evaluate(**files, classes=3, scores="hd")
    assert not segscore.evaluate(**files, classes=3, scores="hd", spacing=STEPS).sample_scores().hd.any()


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (PLACE, about([20, 10], "m")),
        ({**PLACE, "transform": (6, 16, 300000, 8, -12, 5000000)}, about([20, 10], "m")),
        ({**PLACE, "crs": "EPSG:2263"}, about([20 * 1200 / 3937, 10 * 1200 / 3937], "m")),
        ({"crs": "EPSG:4326", "transform": (0.1, 0, 10, 0, -0.1, 50)}, None),
        ({"transform": PLACE["transform"]}, None),
        ({**PLACE, "crs": "EPSG:3857"}, None),
    ],
    ids=["metres", "turned", "feet", "degrees", "no system", "mercator"],
)
@pytest.mark.parametrize("planned", [True, False])
def test_every_window_of_a_raster(tmp_path, monkeypatch, place, expected, planned):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 256)
    path, bare = save(tmp_path / "a.tif", RASTER, blockysize=16, **place), save(tmp_path / "a.png", RASTER)
    assert [each.spacing and each.spacing[:2] for each in read(path, path, planned=planned)] == [expected] * 2
    assert spacing(bare, path) == expected


def test_a_prediction_that_is_resized(tmp_path):
    truth = save(tmp_path / "a.tif", RASTER, **PLACE)
    coarse = {**PLACE, "transform": (20, 0, 300000, 0, -80, 5000000)}
    pred = save(tmp_path / "b.tif", RASTER[::4, ::2], **coarse)
    assert spacing(truth, pred, resize="nearest") == ((20, 10), "m")
    assert spacing(save(tmp_path / "a.png", RASTER), pred, resize="nearest") == ((20, 10), "m")
    with pytest.raises(InputError, match=r"spacings differ: 20 x 10 m .* 80 x 20 m"):
        read(truth, save(tmp_path / "c.tif", RASTER, **coarse), align="index")


@pytest.mark.parametrize("planned", [True, False])
def test_whole_samples_come_as_one_window(tmp_path, monkeypatch, planned):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 256)
    whole = {"fields": {"measures": (LongestRun(),)}, "planned": planned}
    raster = save(tmp_path / "a.tif", RASTER, blockysize=16, **PLACE)
    tifffile.imwrite(stack := tmp_path / "b.tif", VOLUME)
    assert [len(read(path, path, planned=planned)) for path in (raster, stack)] == [2, 16]
    assert spacing(raster, raster, **whole) == ((20, 10), "m")
    (window,) = read(stack, stack, **whole)
    assert np.array_equal(window.images[0].values, VOLUME)
    monkeypatch.setattr(image, "MAX_PIXELS", 300)
    with pytest.raises(ValueError, match=r"above the limit of 300 .* unless a measure needs them whole"):
        read(raster, raster, **whole)
