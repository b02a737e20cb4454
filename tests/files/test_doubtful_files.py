"""Files and folders that would give a believable wrong number if they were taken at face value."""

import numpy as np
import pytest

import segscore
from tests.helpers.masks import UTM, save
from tests.helpers.needs import link, need


def accuracy(**options):
    return segscore.evaluate(**options).scores().pixel_accuracy


def test_the_truth_is_not_taken_for_the_prediction(tmp_path):
    save(tmp_path / "val/Rural/masks_png/1.png", [1, 2])
    save(tmp_path / "val/Rural/pred/1.png", [2, 1])
    loveda = {"preset": "loveda", "pred_ids": "raw"}
    assert accuracy(truth=tmp_path / "val", pred=tmp_path / "val", **loveda) == 0
    save(tmp_path / "gt/Rural/masks_png/1.png", [1, 2])
    with pytest.raises(ValueError, match="do not pair up"):
        accuracy(truth=tmp_path / "gt", pred=tmp_path / "val", **loveda)


def test_a_shared_folder_with_open_ended_names(tmp_path):
    options = {"truth": tmp_path, "pred": tmp_path, "classes": 2, "truth_suffix": "_gt", "pred_suffix": "*"}
    save(tmp_path / "a_gt.png", [0, 1])
    with pytest.raises(ValueError, match="no file"):
        accuracy(**options)
    save(tmp_path / "a_out.png", [0, 0])
    assert accuracy(**options) == 0.5


def test_an_extension_keeps_the_naming_of_a_preset(sides):
    save(sides["truth"] / "a_gtFine_labelIds.png", [7, 8])
    save(sides["pred"] / "a_leftImg8bit.png", [0, 0])
    save(sides["pred"] / "a_leftImg8bit.jpg", [0, 0])
    assert accuracy(**sides, preset="cityscapes", pred_suffix=".png") == 0.5


def test_voc_as_downloaded(sides):
    for folder, values in (("SegmentationClass", [0, 15]), ("SegmentationObject", [0, 1])):
        save(sides["truth"] / folder / "a.png", values)
    save(sides["pred"] / "a.png", [0, 15])
    assert accuracy(**sides, preset="voc") == 1


@pytest.mark.parametrize("channels", [2, 4])
def test_a_mask_in_the_alpha_channel(count, channels):
    pixels = np.zeros((1, 2, channels), np.uint8)
    pixels[0, 1, -1] = 255
    with pytest.raises(ValueError, match="only in alpha"):
        count([0, 1], pixels, binary=True)


def test_a_foreground_that_is_tagged_as_no_data(tmp_path):
    files = {
        "truth": save(tmp_path / "t.tif", [0, 0, 255, 255], nodata=255),
        "pred": save(tmp_path / "p.png", [0, 0, 0, 1]),
    }
    with pytest.raises(ValueError, match="nodata='none'"):
        accuracy(**files, binary=True)
    assert (accuracy(**files, binary=True, nodata="none"), accuracy(**files, binary=True, nodata=255)) == (
        0.75,
        1,
    )
    for values in ([0, 0, 0, 0], [0, 0, 255, 1]):
        save(files["truth"], values, nodata=255)
        assert accuracy(**files, binary=True) >= 0.75


def test_ignore_does_not_excuse_a_tag_that_is_a_predicted_class(tmp_path):
    files = {
        "truth": save(tmp_path / "t.tif", [1, 2], nodata=0),
        "pred": save(tmp_path / "p.tif", [0, 1], nodata=0),
    }
    with pytest.raises(ValueError, match=r"to score those pixels, pass nodata='none'; `segscore inspect"):
        accuracy(**files, preset="loveda", pred_ids="index", ignore=0)


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", None), ("uint8", 9), ("int16", None)])
def test_the_alpha_band_of_a_tiff(tmp_path, dtype, nodata):
    bands = np.array([[[0, 255], [1, 255], [0, 0], [1, 0]]], dtype)
    truth = save(tmp_path / "t.tif", bands, alpha="yes", nodata=nodata)
    assert accuracy(truth=truth, pred=save(tmp_path / "p.png", [0, 1, 1, 0]), classes=2) == 1


def test_the_mask_of_a_page_is_no_page(tmp_path):
    pages = np.array([[[0, 1]], [[1, 0]]], np.uint8)
    truth = save(tmp_path / "t.tif", pages[0], valid=[1, 1])
    for path, page in ((truth, 1), (save(tmp_path / "p.tif", pages[0]), 1)):
        save(path, pages[page], append_subdataset="yes")
    for pred in (tmp_path / "p.tif", save(tmp_path / "p.npy", pages)):
        assert segscore.evaluate(truth=truth, pred=pred, classes=2).matrix.tolist() == [[2, 0], [0, 2]]


def test_rgba_from_opencv(tmp_path):
    need("rasterio")
    need("cv2").imwrite(str(tmp_path / "p.tif"), np.array([[[0, 0, 0, 255], [1, 1, 1, 255]]], np.uint8))
    assert accuracy(truth=save(tmp_path / "t.png", [0, 1]), pred=tmp_path / "p.tif", classes=2) == 1


def test_lerc_with_an_error_bound(tmp_path):
    pred = save(tmp_path / "p.tif", [0, 1], compress="lerc", max_z_error=1)
    with pytest.raises(ValueError, match="lossy"):
        accuracy(truth=save(tmp_path / "t.png", [0, 1]), pred=pred, classes=2)


def test_grids_from_control_points(tmp_path):
    point = need("rasterio.control").GroundControlPoint
    files = {}
    for side, east in (("truth", 0), ("pred", 500)):
        points = [point(row, column, east + column, -row) for row, column in ((0, 0), (0, 2), (1, 0))]
        files[side] = save(tmp_path / f"{side}.tif", [0, 1], gcps=points, crs=UTM["crs"])
    with pytest.raises(ValueError, match="grids differ"):
        accuracy(**files, classes=2)


def test_a_mask_off_the_grid_of_the_prediction(tmp_path):
    mask = save(tmp_path / "m.tif", [1, 1], crs=UTM["crs"], transform=(10, 0, 305000, 0, -10, 5000000))
    files = {"truth": save(tmp_path / "t.png", [0, 1]), "pred": save(tmp_path / "p.tif", [0, 1], **UTM)}
    with pytest.raises(ValueError, match=r"the prediction .* and the mask .* do not line up"):
        accuracy(**files, mask=mask, classes=2)


def test_schemes_in_toml(tmp_path, count):
    scheme = tmp_path / "scheme.toml"
    scheme.write_text('classes = [{ name = "a", ids = 1 }, { name = "b", ids = 2 }]\n')
    with pytest.raises(ValueError, match="pred_ids="):
        count([2, 2], [1, 1], labels=scheme)
    scheme.write_text(scheme.read_text() + "[groups]\ng = [1]\n")
    with pytest.raises(ValueError, match="an id or an index"):
        count([2, 2], [1, 1], labels=scheme)
    scheme.write_text('classes = ["a", "b"]\n[void]\nids = [255]\n')
    counts = count(np.array([0, 0.9, 255]), [0, 1, 0], ".npy", labels=scheme, truth_threshold=0.5)
    assert counts.matrix.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("options", [{"ignore": 255, "truth_threshold": 0.5}, {"nodata": 255}])
def test_void_in_a_scaled_volume(count, options):
    counts = count(np.array([0, 1.0001, 254.99999]), [0, 1, 0], ".nii", binary=True, **options)
    assert counts.matrix.tolist() == [[1, 0], [0, 1]]


def test_resize_with_a_leading_axis(count):
    ones = np.ones((1, 4, 4), np.uint8)
    assert count(ones, ones[:, :2, :2], ".npy", classes=2, resize="nearest").matrix[1, 1] == 16


def test_line_breaks_in_lists_and_loops_of_links(tmp_path, cli):
    files = save(tmp_path / "t.png", [0, 1]), save(tmp_path / "p.png", [0, 1])
    assert cli("eval", *files, "--classes", "a,\rb", "--mean-over", "a,\nb").code == 0
    link(tmp_path / "loop", "loop")
    result = cli("report", tmp_path / "loop")
    assert (result.code, "loop" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("white", "options"),
    [
        (1, {"classes": 7, "ignore": 0}),
        (255, {"classes": 7, "ignore": 255}),
        (1, {"preset": "loveda", "pred_ids": "raw"}),
    ],
    ids=str,
)
def test_one_hot_files_whose_counts_do_not_show_it(count, white, options):
    planes = np.eye(7, dtype=np.uint8)[np.random.default_rng(0).integers(7, size=(16, 16))] * white
    with pytest.raises(ValueError, match="one-hot along axis 2"):
        count(planes, planes, ".npy", **options)


def test_faint_scores_beside_bright_ones(sides):
    for name, scores in (("a", [0, 60000]), ("b", [200, 0])):
        save(sides["truth"] / f"{name}.png", [0, 1])
        save(sides["pred"] / f"{name}.npy", scores, np.uint16)
    assert accuracy(**sides, binary=True, threshold=32767) == 0.75


@pytest.mark.parametrize("extension", [".nii.bz2", ".png.gz", ".czi"])
def test_a_truth_that_is_compressed_once_more_or_from_a_microscope(sides, extension):
    for side in sides.values():
        save(side / "a.png", [0, 1])
    (sides["truth"] / f"a{extension}").touch()
    assert accuracy(**sides, classes=2) == 1
    (sides["truth"] / f"b{extension}").touch()
    with pytest.raises(ValueError, match="format that is read"):
        accuracy(**sides, classes=2)


def test_photographs_are_not_offered_as_masks(sides):
    for path in (sides["truth"] / "a.png", sides["truth"] / "a.jpg", sides["pred"] / "a.png"):
        save(path, [0, 1])
    with pytest.raises(ValueError, match=r"truth_suffix='\.png'") as error:
        accuracy(**sides, classes=2)
    assert "'.jpg'" not in str(error.value)
