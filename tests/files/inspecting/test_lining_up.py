"""Files that need a layer, an argmax, another order of axes or another grid before they can be scored."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.files.inspecting.following import commands, masks, miou, mious, photograph, scores, write
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need, real_data

TRUTH, PRED = masks(5)
RIGHT = miou(TRUTH, PRED)


def probabilities(pred, classes):
    return (np.eye(classes)[pred] + np.random.default_rng(0).random((*pred.shape, classes)) / 2).astype(
        np.float32
    )


@pytest.mark.parametrize("name", ["{}.npz", "scene-0003/{}/labels.npz"])
def test_occ3d(cli, name):
    truth, pred = masks(18, shape=(20, 20, 16))
    seen = np.random.default_rng(0).random(truth.shape) < 0.5
    for k in range(4):
        token = f"{k}f3a9c1"
        files = Path(f"occ/gts/scene-0003/{token}/labels.npz"), Path("out", name.format(token))
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(
            files[0], semantics=truth[k], mask_lidar=~seen[k], mask_camera=seen[k].astype(np.uint8)
        )
        np.savez_compressed(files[1], pred[k])
        save(Path(f"occ/imgs/CAM_FRONT/{k}.jpg"), photograph(24, 32, 3))
    right = miou(truth[seen], pred[seen], range(17))
    assert mious(cli, "occ/gts", "out") == mious(cli, "occ", "out") == pytest.approx([right])


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("form", ["first", "last", "archive", "bands"])
def test_scores_per_class(cli, form, classes):
    truth, pred = masks(classes)
    Path("out").mkdir()
    for k, values in enumerate(probabilities(pred, classes)):
        save(Path(f"gt/{k}.{'tif' if form == 'bands' else 'png'}"), truth[k])
        if form == "archive":
            np.savez(f"out/{k}.npz", probabilities=values.transpose(2, 0, 1))
        else:
            save(
                Path(f"out/{k}.{'tif' if form == 'bands' else 'npy'}"),
                values.transpose(2, 0, 1) if form == "first" else values,
            )
    assert mious(cli, "gt", "out") == pytest.approx([miou(truth, pred)])


@pytest.mark.parametrize("end", [".nrrd", ".mha"])
@pytest.mark.parametrize("classes", [2, 3])
def test_scores_as_the_components_of_voxels(cli, end, classes):
    truth, pred = masks(classes, samples=2, shape=(8, 10, 12))
    assert mious(cli, *write(truth, probabilities(pred, classes), [end] * 2)) == pytest.approx(
        [miou(truth, pred)]
    )


@pytest.mark.parametrize("has_list", [True, False])
@pytest.mark.parametrize("regions", [([1, 2, 3], [2, 3], [3]), ([1], [2], [3])])
def test_probabilities_of_regions_are_not_those_of_classes(cli, regions, has_list):
    truth, pred = masks(4, samples=2, shape=(8, 10, 12))
    Path("out").mkdir()
    for k in range(2):
        save(Path(f"gt/{k}.nii.gz"), truth[k])
        inside = np.stack([np.isin(pred[k].T, each) for each in regions])
        noise = np.random.default_rng(k).random(inside.shape)
        np.savez(f"out/{k}.npz", probabilities=np.float32(0.9 * inside + 0.1 * noise))
    if has_list:
        labels = {"background": 0, **dict(zip("abc", regions, strict=True))}
        Path("dataset.json").write_text(json.dumps({"labels": labels}))
    assert commands(cli, "gt", "out") == []
    assert "3 probabilities along axis 0 that overlap or leave out the" in cli("inspect", "gt", "out").out


@pytest.mark.parametrize("axis", [0, 2])
def test_scores_at_a_lower_resolution(cli, axis):
    scores = np.moveaxis(probabilities(PRED[:, ::2, ::2], 5), -1, axis + 1)
    assert mious(cli, *write(TRUTH, scores, [".png", ".npy"])) == pytest.approx([RIGHT])


def test_no_number_of_classes_is_made_up(cli):
    result = cli("inspect", *write(TRUTH, np.ones((4, 3, 5, 6, 8), np.float32), [".png", ".npy"]))
    assert (result.code, "an axis with one for each class," in result.out) == (1, True)


def test_a_segmentation_that_slicer_cropped(cli):
    truth, pred = (np.pad(each[0], 4) for each in masks(3, shape=(8, 10, 12)))
    truth[0, 0, 0] = 1
    at_crop = np.eye(4)
    at_crop[:3, 3] = 4
    files = save(Path("a.nii.gz"), truth), save(Path("b.seg.nrrd"), pred[4:-4, 4:-4, 4:-4], affine=at_crop)
    assert mious(cli, *files)[0] == pytest.approx(miou(truth, pred, [1, 2]))
    assert [words[words.index("--uncovered") + 1] for words in commands(cli, *files)] == [
        "miss",
        "miss",
        "drop",
    ]


def test_a_raster_that_covers_a_part_of_the_truth(cli):
    files = save(Path("a.tif"), TRUTH[0], **UTM), save(Path("b.tif"), PRED[0, :, 4:], **shifted(4))
    missed = np.hstack([np.full((24, 4), -1), PRED[0, :, 4:]])
    assert mious(cli, *files) == pytest.approx([miou(TRUTH[0], missed)])
    assert "--uncovered drop" in cli("inspect", *files).out


def test_the_array_that_agrees_is_chosen(cli):
    Path("gt").mkdir()
    for k in range(4):
        np.savez(f"gt/{k}.npz", image=photograph(24, 32), label=TRUTH[k], valid=TRUTH[k] < 9)
        save(Path(f"out/{k}.png"), PRED[k])
    assert mious(cli, "gt", "out") == pytest.approx([RIGHT])


@pytest.mark.parametrize("end", [".nrrd", ".mha"])
def test_volumes_of_itk(cli, end):
    itk = need("SimpleITK")
    truth, pred = masks(3, shape=(8, 10, 12))
    for side, stack in (("gt", truth), ("out", pred)):
        Path(side).mkdir()
        for k, values in enumerate(stack):
            image = itk.GetImageFromArray(values)
            image.SetSpacing((0.5, 0.5, 2))
            itk.WriteImage(image, f"{side}/{k}{end}")
    assert mious(cli, "gt", "out") == pytest.approx([miou(truth, pred)])
    assert "0.5 x 0.5 x 2 mm" in cli("inspect", "gt", "out").out


def test_the_order_of_axes_that_agrees_is_chosen(cli):
    truth, pred = masks(4, samples=1, shape=(12, 12, 12))
    files = save(Path("a.nii.gz"), truth[0]), save(Path("b.npy"), pred[0].T.copy())
    assert mious(cli, *files) == pytest.approx([miou(truth, pred)])


def shifted(columns):
    return {**UTM, "transform": (10, 0, 300000 + 10 * columns, 0, -10, 5000000)}


def test_a_crop_is_aligned(cli):
    files = save(Path("a.tif"), TRUTH[0, :, 4:], **shifted(4)), save(Path("b.tif"), PRED[0], **UTM)
    assert mious(cli, *files) == pytest.approx([miou(TRUTH[0, :, 4:], PRED[0, :, 4:])])
    assert "24 x 32 from (300000, 5000000)" in cli("inspect", *files).out


def test_a_mosaic_that_misses_a_tile_has_two_readings(cli):
    save(Path("mosaic.tif"), np.hstack(PRED[:2]), **UTM)
    for k in range(2):
        save(Path(f"tiles/{k}.tif"), TRUTH[k], **shifted(32 * k))
    right = miou(TRUTH[:2], PRED[:2])
    assert mious(cli, "tiles", "mosaic.tif") == pytest.approx([right])
    save(Path("tiles/far.tif"), TRUTH[2], **shifted(500))
    missed = miou(TRUTH[:3], np.concatenate([PRED[:2], np.full((1, 24, 32), -1)]))
    assert mious(cli, "tiles", "mosaic.tif") == pytest.approx([missed, right])


def test_rasters_that_lie_apart_get_no_command(cli):
    files = save(Path("a.tif"), TRUTH[0, :, 4:], **shifted(500)), save(Path("b.tif"), PRED[0], **UTM)
    assert commands(cli, *files) == []


def test_real_floods_on_two_grids(cli):
    need("rasterio")
    name = "map_two_class_categorical.tif"
    files = real_data("flood") / f"truth/benchmark_{name}", real_data("flood") / f"pred/candidate_{name}"
    found = [np.array(each["matrix"]) for each in scores(cli, *files)]
    # The truth holds 0 and 2, and the prediction 1 and 2.
    assert found[0][np.ix_([0, 2], [1, 2])].tolist() == found[-1].tolist()
    assert found[-1].trace() > 0.8 * found[-1].sum()
