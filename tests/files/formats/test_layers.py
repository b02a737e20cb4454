"""Choosing an array, a band, a channel or a volume, and scoring the argmax of scores."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import segscore
from tests.helpers.masks import UTM, save, slicer_segmentation
from tests.helpers.needs import need

RNG = np.random.default_rng(0)
LAYERS = RNG.integers(5, size=(7, 9, 4), dtype=np.uint8)
VOLUMES = RNG.integers(5, size=(6, 7, 8, 3), dtype=np.uint8)


def miou(truth, pred, **options):
    return segscore.evaluate(truth=truth, pred=pred, **{"classes": 5, **options}).scores().miou


def matrix(truth, pred, classes=5):
    return segscore.score(truth=truth, pred=pred, classes=classes).to_dict()["matrix"]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_colour_channels_by_name_and_by_number(tmp_path, name):
    pixels = LAYERS | np.array([0, 0, 0, 1], np.uint8)  # No pixel is transparent.
    truth = save(tmp_path / name, pixels, **({"lossless": True} if "webp" in name else {}))
    for number, channel in enumerate(["red", "green", "blue", "alpha"], 1):
        pred = save(tmp_path / "b.npy", pixels[..., number - 1])
        assert [miou(truth, pred, truth_layer=each, classes=6) for each in (channel, number)] == [1, 1]
    with pytest.raises(ValueError, match=r"1 'red', 2 'green'.*numbered from 1"):
        miou(truth, pred, truth_layer=0)


@pytest.mark.parametrize("channels", [2, 4])
def test_a_mask_that_lies_in_alpha_alone(tmp_path, channels):
    pixels = np.dstack([np.zeros_like(LAYERS[..., : channels - 1]), LAYERS[..., 0]])
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert miou(tmp_path / "a.png", save(tmp_path / "b.png", LAYERS[..., 0]), truth_layer="alpha") == 1


def test_bands_by_description_and_a_mask_in_the_truths_own_file(tmp_path):
    truth, pred = save(tmp_path / "a.tif", LAYERS, **UTM), save(tmp_path / "b.tif", LAYERS[..., 0], **UTM)
    with need("rasterio").open(truth, "r+") as raster:
        raster.descriptions = "2019", "2020", "cover", "seen"
    counts = segscore.evaluate(truth=truth, pred=pred, classes=5, truth_layer="cover", mask_layer="seen")
    assert counts.matrix.tolist() == matrix(*(LAYERS[LAYERS[..., 3] > 0][:, k] for k in (2, 0)))
    # GDAL calls the fourth band alpha, but it hides nothing of a band that was chosen by its number.
    assert segscore.evaluate(truth=truth, pred=pred, classes=5, truth_layer=1).matrix.trace() == 63
    assert miou(truth, pred, truth_layer=2019) == 1


def test_the_command_says_how_it_counts(tmp_path, cli):
    truth = save(tmp_path / "a.png", LAYERS[..., :3])
    result = cli("eval", truth, save(tmp_path / "b.png", LAYERS[..., 0]), "--classes", 5, "--truth-layer", 1)
    assert (result.code, "--truth-layer 1 counts from 1" in result.err) == (0, True)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_one_volume_of_several(tmp_path, name):
    truth, pred = save(tmp_path / name, VOLUMES), save(tmp_path / "b.nii", VOLUMES[..., 1])
    assert miou(truth, pred, truth_layer=2) == 1
    with pytest.raises(ValueError, match="it has 3 layers, 1, 2, 3, and none is '4'"):
        miou(truth, pred, truth_layer=4)


def test_slicers_overlapping_segments(tmp_path):
    organs, tumour = VOLUMES[..., 0] % 3, VOLUMES[..., 1] % 2
    segments = [("liver", 0, 1), ("spleen", 0, 2), ("tumour", 1, 1)]
    truth = slicer_segmentation(tmp_path / "a.seg.nrrd", [organs, tumour], segments)
    assert need("SimpleITK").ReadImage(truth).GetNumberOfComponentsPerPixel() == 2
    with pytest.raises(ValueError, match=r"2 layers, 1 'liver \+ spleen', 2 'tumour'"):
        miou(truth, truth)
    assert miou(truth, save(tmp_path / "b.nii", organs), truth_layer=1) == 1
    spleen = save(tmp_path / "b.nii", (organs == 2).astype(np.uint8))
    assert miou(truth, spleen, truth_layer="spleen", classes=None, binary=True) == 1


def test_segments_that_slicer_numbered_differently(tmp_path):
    organs = VOLUMES[..., 0] % 3
    truth = slicer_segmentation(tmp_path / "a.seg.nrrd", [organs], [("liver", 0, 1), ("spleen", 0, 2)])
    pred = slicer_segmentation(tmp_path / "b.seg.nrrd", [organs * 2 % 3], [("spleen", 0, 1), ("liver", 0, 2)])
    with pytest.raises(ValueError, match="'spleen' has the value 2 in one and 1 in the other"):
        miou(truth, pred)
    assert miou(truth, pred, truth_layer="liver", pred_layer="liver", classes=2) == miou(truth, truth) == 1


def test_an_archive_lists_its_arrays_and_has_no_numbers(tmp_path):
    np.savez(path := tmp_path / "a.npz", LAYERS[..., 0], LAYERS[..., 1])
    pred = save(tmp_path / "b.npz", LAYERS[..., 1])
    for layer in (None, 1, "labels"):
        with pytest.raises(ValueError, match=r"a\.npz: it has 2 arrays, 'arr_0', 'arr_1'"):
            miou(path, pred, truth_layer=layer)
    assert miou(path, pred, truth_layer="arr_1") == 1
    with pytest.raises(ValueError, match="it has 1 array, 'arr_0', and none is 'labels'"):
        miou(pred, pred, pred_layer="labels")


def test_a_schemes_layer_is_for_files_that_have_several(tmp_path):
    (scheme := tmp_path / "s.toml").write_text(
        'classes = ["a", "b", "c", "d", "e"]\nfiles.truth_layer = "red"'
    )
    pred = save(tmp_path / "b.png", LAYERS[..., 0])
    for truth in (save(tmp_path / "a.png", LAYERS[..., :3]), pred, save(tmp_path / "a.tif", LAYERS[..., 0])):
        assert miou(truth, pred, classes=None, labels=scheme) == 1


SCORE_FILES = {
    "first.npy": (lambda path, scores: np.save(path, np.moveaxis(scores, -1, 0).copy()), 0),
    "last.npy": (lambda path, scores: np.save(path, scores.astype(np.float16)), -1),
    "gdal.tif": (lambda path, scores: save(path, scores, **UTM), 0),
    "bytes.tif": (lambda path, scores: save(path, (scores * 8).astype(np.uint8)), 0),
    "pages.tif": (lambda path, s: tifffile.imwrite(path, np.moveaxis(s, -1, 0), photometric="minisblack"), 0),
    "last.tif": (lambda path, scores: tifffile.imwrite(path, scores, photometric="minisblack"), 2),
}


@pytest.mark.parametrize("classes", [2, 3, 4, 5])
@pytest.mark.parametrize("name", SCORE_FILES)
def test_the_argmax_of_an_image_takes_the_first_of_ties(tmp_path, name, classes):
    scores, truth = RNG.integers(8, size=(7, 9, classes)).astype(np.float32) / 8, LAYERS[..., 0] % classes
    write, axis = SCORE_FILES[name]
    write(tmp_path / name, scores)
    files = {"truth": save(tmp_path / "a.png", truth), "pred": tmp_path / name}
    counts = segscore.evaluate(**files, classes=classes, pred_axis=axis)
    assert counts.matrix.tolist() == matrix(truth, scores.argmax(-1), classes)
    assert counts.labels.pred_ids == "argmax"


@pytest.mark.parametrize("name", ["b.nii.gz", "b.nrrd", "b.mhd"])
def test_the_argmax_of_a_volume_is_turned_to_the_truth(tmp_path, name):
    scores, flipped = RNG.random((6, 7, 8, 5), np.float32), np.diag([-1.0, 1, 1, 1])
    flipped[0, 3] = 5
    truth = save(tmp_path / "a.nii", scores.argmax(-1).astype(np.uint8))
    pred = save(tmp_path / name, scores[::-1], affine=flipped)
    assert miou(truth, pred, pred_axis=3) == miou(truth, pred, pred_axis=-1) == 1
    with pytest.raises(ValueError, match="axis 0 does not hold scores of the 6 classes"):
        miou(truth, pred, pred_axis=0, classes=6)


def test_channels_are_classes_in_their_order_whatever_their_ids(tmp_path):
    truth, pred = save(tmp_path / "a.npy", [0, 1, 2, 4]), save(tmp_path / "b.npy", np.eye(4))
    assert miou(truth, pred, classes=None, preset="brats2021", pred_axis=0) == 1


def test_a_pixel_has_no_data_only_if_all_its_scores_say_so(tmp_path):
    pred = save(tmp_path / "b.tif", [[[0, 0], [0, 9], [9, 0]]], nodata=0)
    counts = segscore.evaluate(truth=save(tmp_path / "a.png", [0, 1, 0]), pred=pred, binary=True, pred_axis=0)
    assert (counts.matrix.tolist(), counts.missed.tolist()) == ([[1, 0], [0, 1]], [1, 0])
