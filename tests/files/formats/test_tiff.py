"""No-data, grids, pages and windows."""

import sys

import numpy as np
import pytest
from PIL import Image

import segscore
from segscore.files.aligning.windows import plan_tasks
from segscore.files.options import check_options
from segscore.files.pairing.pairs import Pair
from segscore.files.synthetic import scene
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need

rasterio = need("rasterio")
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 16}


@pytest.fixture
def rasters(tmp_path):
    def run(truth, pred, first=None, second=None, dtype=np.int16, **options):
        truth = save(tmp_path / "gt.tif", truth, dtype, **(first or {}))
        return segscore.evaluate(
            truth=truth, pred=save(tmp_path / "out.tif", pred, dtype, **(second or {})), **options
        )

    return run


@pytest.mark.parametrize(
    ("dtype", "gap", "marked"),
    [
        (np.int16, -9999, {"nodata": -9999}),
        (np.uint8, 255, {"nodata": 255}),
        (np.float32, np.finfo("f4").min, {"nodata": float(np.finfo("f4").min)}),
        (np.float32, np.nan, {}),
        (np.float64, np.nan, {"nodata": np.nan}),
        (np.uint8, 1, {"valid": [0, 0, 1, 1]}),
    ],
)
@pytest.mark.parametrize("classes", [{"classes": 2}, {"binary": True}, {"binary": True, "threshold": 0}])
def test_no_data_is_dropped_from_the_truth_and_missed_in_the_prediction(rasters, dtype, gap, marked, classes):
    holed = [gap, gap, 1, 0]
    assert rasters(holed, [0, 0, 0, 0], marked, {}, dtype, **classes).matrix.tolist() == [[1, 0], [1, 0]]
    counts = rasters([0, 1, 1, 0], holed, {}, marked, dtype, **classes)
    assert (counts.matrix.tolist(), counts.missed.tolist()) == ([[1, 0], [0, 1]], [1, 1])


def test_a_tag_holds_for_its_own_side_only(rasters):
    with pytest.raises(ValueError, match=r"prediction .*out\.tif holds the value 9"):
        rasters([9, 1], [0, 9], {"nodata": 9}, classes=2)


@pytest.mark.parametrize("classes", [{"classes": 2}, {"binary": True}])
def test_a_nodata_tag_that_is_a_class(rasters, classes):
    given = [0, 0, 1, 1], [1, 0, 1, 1], {"nodata": 0}
    with pytest.raises(ValueError, match=r"gt\.tif is tagged with the nodata value 0.*nodata='none'"):
        rasters(*given, **classes)
    assert rasters(*given, **classes, nodata="none").matrix.tolist() == [[1, 1], [0, 2]]
    assert rasters(*given, **classes, ignore=0).matrix.tolist() == [[0, 0], [0, 2]]
    assert rasters(*given, **classes, nodata=0).matrix.tolist() == [[0, 0], [0, 2]]


def test_the_nodata_option_replaces_the_tags(rasters):
    counts = rasters([7, 0, 1], [0, 7, 1], {"nodata": 0}, classes=2, nodata=7)
    assert (counts.matrix.tolist(), counts.missed.tolist()) == ([[0, 0], [0, 1]], [1, 0])


def test_grids_must_agree_within_a_hundredth_of_a_pixel(rasters):
    def moved(metres, size=10):
        return {**UTM, "transform": (size, 0, 300000 + metres, 0, -10, 5000000)}

    mask = [0, 1] * 50
    assert rasters(mask, mask, UTM, moved(0.09), classes=2).scores().miou == 1
    assert rasters(mask, mask, UTM, {}, classes=2).scores().miou == 1
    with pytest.raises(ValueError, match=r"(?s)grids differ.*\(300000, 5000000\).*\(300010, 5000000\)"):
        rasters(mask, mask, UTM, moved(10), classes=2)
    for other in (moved(0.11), moved(0, 10.002), {**UTM, "crs": "EPSG:32634"}):
        with pytest.raises(ValueError, match="grids differ"):
            rasters(mask, mask, UTM, other, classes=2)


def test_one_coordinate_system_in_two_spellings(rasters):
    mask = [0, 1]
    for code in (32633, 4326, 3035):
        esri = rasterio.crs.CRS.from_epsg(code).to_wkt(version="WKT1_ESRI")
        first, second = {**UTM, "crs": f"EPSG:{code}"}, {**UTM, "crs": esri}
        assert rasters(mask, mask, first, second, classes=2).scores().miou == 1


def test_complex_pixels_are_refused(rasters):
    with pytest.raises(ValueError, match=r"gt\.tif: it holds complex64"):
        rasters([0, 1], [0, 1], dtype=np.complex64, classes=2)


def test_resize_needs_the_same_extent(rasters):
    coarse = {**UTM, "transform": (20, 0, 300000, 0, -10, 5000000)}
    assert rasters([0, 0, 1, 1], [0, 1], UTM, coarse, classes=2, resize="nearest").scores().miou == 1
    with pytest.raises(ValueError, match="resize='nearest-exact'"):
        rasters([0, 0, 1, 1], [0, 1], UTM, coarse, classes=2)
    with pytest.raises(ValueError, match="grids differ"):
        rasters([0, 0, 1, 1], [0, 1], UTM, UTM, classes=2, resize="nearest")


@pytest.mark.parametrize("other", ["b.tif", "b.npy"])
def test_every_page_counts(tmp_path, other):
    truth, pred = np.random.default_rng(0).integers(3, size=(2, 5, 6, 7), dtype=np.uint8)
    for name, stack in (("a.tif", truth), ("b.tif", pred)):
        first, *rest = map(Image.fromarray, stack)
        first.save(tmp_path / name, save_all=True, append_images=rest)
    np.save(tmp_path / "b.npy", pred)
    counts = segscore.evaluate(truth=tmp_path / "a.tif", pred=tmp_path / other, classes=3)
    assert np.array_equal(counts.matrix, segscore.score(truth=truth, pred=pred, classes=3).matrix)
    assert list(counts.sample_scores().ids) == ["a"]


def test_overviews_are_not_pages(tmp_path):
    path = save(tmp_path / "a.tif", np.ones((64, 64), np.uint8), **UTM, **TILED)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4])
    assert segscore.evaluate(truth=path, pred=path, classes=2).matrix.sum() == 64 * 64


@pytest.mark.parametrize("layout", [TILED, {"blockysize": 7}, {**TILED, "blockxsize": 48}])
@pytest.mark.parametrize("threads", [1, 3])
def test_windows_add_up_to_one_sample(tmp_path, monkeypatch, layout, threads):
    monkeypatch.setattr("segscore.files.formats.tiff.rasters._WINDOW_BYTES", 2000)
    truth, pred = scene((101, 203), 5)
    mask = np.random.default_rng(0).integers(2, size=truth.shape, dtype=np.uint8)
    files = {
        "truth": save(tmp_path / "a.tif", truth, **UTM, **TILED, nodata=255),
        "pred": save(tmp_path / "b.tif", pred, **UTM, **layout),
        "mask": save(tmp_path / "c.tif", mask, **UTM, **TILED),
    }
    assert len(plan_tasks([Pair("a", *map(str, files.values()))], check_options(classes=5))) > 5
    expected = segscore.ConfusionMatrix(5, ignore=255)
    expected.update(truth=truth[None], pred=pred[None], weights=mask[None], ids=["a"])
    counts = segscore.evaluate(**files, classes=5, threads=threads)
    assert np.array_equal(counts.matrix, expected.matrix)
    assert np.array_equal(counts.sample_scores().iou, expected.sample_scores().iou, equal_nan=True)


def test_a_raster_past_the_limit_for_other_formats(tmp_path):
    """Tiles that were never written hold zeros and take no room. One class then has over 2**31 pixels."""
    layout = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "sparse_ok": True}
    place = {"crs": UTM["crs"], "transform": rasterio.Affine(*UTM["transform"])}
    rasterio.open(
        path := tmp_path / "a.tif", "w", "GTiff", 47_000, 47_000, 1, dtype="uint8", **place, **layout
    ).close()
    counts = segscore.evaluate(truth=path, pred=path, classes=2)
    assert counts.matrix[0, 0] == counts.sample_scores().support[0, 0] == 47_000**2


def test_colours_in_a_tiff(rasters):
    colors = np.array([[[255, 255, 255], [0, 0, 255], [0, 0, 0]]], np.uint8)
    counts = rasters(colors, [0, 0, 0], preset="isprs", pred_ids="index")
    assert counts.matrix[:2, :2].tolist() == [[1, 0], [1, 0]]


def test_a_band_per_class_is_refused(rasters):
    with pytest.raises(ValueError, match=r"out\.tif: it has 5 bands"):
        rasters([0, 1], np.zeros((1, 2, 5), np.float32), classes=5)


def test_without_rasterio(tmp_path, monkeypatch, cli):
    path = save(tmp_path / "a.tif", [0, 1])
    monkeypatch.setitem(sys.modules, "rasterio", None)
    message = "Error: reading TIFF needs rasterio: pip install rasterio\n"
    assert vars(cli("eval", path, path, "--binary")) == {"code": 1, "out": "", "err": message}
