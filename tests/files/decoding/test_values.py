"""The options that say what stored values mean, and the errors that point to them."""

import numpy as np
import pytest

import segscore
from segscore.files.synthetic import scene
from tests.helpers.masks import save
from tests.helpers.needs import need

ROAD, CAR, BLACK = (128, 64, 128), (0, 0, 142), (0, 0, 0)


def test_binary_takes_another_foreground_on_each_side(count):
    scores = count([0, 0, 255, 255], [0, 0, 0, 1], binary=True).scores()
    assert (scores.iou[1], scores.miou) == pytest.approx((0.5, 0.583333), abs=1e-6)


@pytest.mark.parametrize(
    ("truth", "pred", "options", "message"),
    [
        ([0, 255], [0, 1], {"classes": 2}, r"truth .*gt\.npy holds the value 255.*binary=True"),
        ([0, 1, 1], [0, 7, 200], {"binary": True}, r"prediction .* values 7, 200.*threshold=0"),
        ([-1, 0], [0, 1], {"binary": True}, r"truth .* holds the value -1"),
        ([0, 1], [0, 0.7], {"binary": True}, r"value 0\.7.*threshold=0\.5"),
        ([0, 1], [0, 0.7], {"classes": 2}, r"value 0\.7, but labels must be whole numbers.*threshold=0\.5"),
        ([0, 1], [0, np.nan], {"binary": True, "threshold": 0.5}, r"value nan.*nodata='nan'"),
        ([0, 1], [9, 200], {"binary": True, "threshold": 0.5}, r"up to 200.*pass threshold=127"),
        ([9, 255], [0, 1], {"binary": True, "truth_threshold": 0.5}, r"pass truth_threshold=127"),
        (
            [0, 1, 255],
            [0, 255, 0],
            {"binary": True, "ignore": 255},
            r"255, which is ignored.*threshold=0",
        ),
        ([1, 3], [1, 1], {"classes": 3}, r"value 3, but the classes are 0 to 2.*classes from 1"),
        ([1, 255], [1, 1], {"classes": 3}, r"ignore=255"),
        (
            [7, 26],
            [7, 26],
            {"preset": "cityscapes"},
            r"prediction .* value 26.*pass pred_ids='raw'; `segscore inspect",
        ),
        ([0, 7, 255], [0, 0, 0], {"preset": "cityscapes"}, r"truth .* 255.*pass truth_ids='index'"),
        ([1, 2], [1, 2], {"preset": "ade20k"}, r"wrong guess would pass unseen; .* pass pred_ids="),
        ([0, 1], [0, 1, 1], {"classes": 2}, r"gt\.npy and .*out\.npy.*\(1, 2\) against \(1, 3\).*resize="),
        ([0, 1], [[0], [1]], {"classes": 2}, r"\(1, 2\) against \(2, 1\)"),
        ([0, 1], [[[0, 1]], [[1, 0]]], {"classes": 2}, r"pred_axis=0"),
        (["a"], [0], {"classes": 2}, r"not numbers"),
    ],
)
def test_errors_name_the_file_the_values_and_the_remedy(count, truth, pred, options, message):
    with pytest.raises(ValueError, match=message):
        count(np.array(truth), np.array(pred), ".npy", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "not given.*classes=N.*preset=NAME.*labels=FILE.*binary=True"),
        ({"classes": 2, "binary": True}, "several ways: classes and binary"),
        ({"preset": "coco"}, "no preset 'coco'; choose from ade20k"),
        ({"classes": 3, "threshold": 1}, "two classes, but there are 3"),
        ({"binary": True, "threshold": np.nan}, "finite"),
        ({"classes": 3, "pred_ids": "raw"}, "only a preset or a labels file"),
        ({"preset": "voc", "pred_ids": "train"}, "'raw' or 'index' or 'one-based', not 'train'"),
        ({"classes": 3, "resize": "bilinear"}, "'nearest' or 'nearest-exact'"),
        ({"classes": 3, "nodata": "auto"}, "a number or none"),
        ({"classes": 3, "threads": 0}, "at least 1"),
        ({"classes": 3, "mask_suffix": "_m"}, "but no mask"),
    ],
)
def test_options_that_mean_nothing(count, options, message):
    with pytest.raises(ValueError, match=message):
        count([0, 1], [0, 1], **options)


@pytest.mark.parametrize("threads", [1, 4])
def test_the_foreground_is_the_same_in_all_files_of_a_side(sides, threads):
    for name, value in zip("abcd", (0, 1, 1, 1), strict=True):
        save(sides["truth"] / f"{name}.png", [0, value])
        save(sides["pred"] / f"{name}.png", [0, 255])
    assert segscore.evaluate(**sides, binary=True, threads=threads).matrix.tolist() == [[4, 1], [0, 3]]
    save(sides["truth"] / "d.png", [0, 255])
    with pytest.raises(ValueError, match=r"d\.png holds") as error:
        segscore.evaluate(**sides, binary=True, threads=threads)
    assert "the same in all its files" in str(error.value)


def test_binary_leaves_out_ignored_values_and_dropped_pixels(count):
    counts = count([0, 255, 255, 1, 1], [0, 9, 1, 77, 78], binary=True, ignore=1)
    assert (counts.matrix.tolist(), counts.missed.tolist()) == ([[1, 0], [0, 1]], [0, 1])
    assert counts.scores().miou == 0.75


def test_thresholds_are_per_side_and_strict(count):
    counts = count([0, 1, 1, 1], [127, 128, 255, 0], binary=True, threshold=127)
    assert counts.matrix.tolist() == [[1, 0], [1, 2]]
    assert counts.scores().to_dict()["encodings"]["pred"] == "> 127"
    counts = count(
        [3, 200, 128, 255], [255, 255, 0, 255], binary=True, truth_threshold=9, threshold=9, ignore=255
    )
    assert counts.matrix.tolist() == [[0, 1], [1, 1]]
    assert count([0, 1], [0, 1], classes=["sky", "cloud"], threshold=0.5).scores().miou == 1


def test_colours_go_through_the_table(count):
    truth, pred = np.array([[[ROAD, CAR, BLACK, CAR]], [[ROAD, ROAD, (1, 2, 3), BLACK]]], np.uint8)
    counts = count(truth, pred, preset="cityscapes")
    assert (counts.matrix[0, 0], counts.matrix[13, 0], counts.missed[13], counts.matrix.sum()) == (1, 1, 1, 2)
    assert counts.labels.truth_ids == counts.labels.pred_ids == "colors"
    assert count(truth, pred, preset="cityscapes", ignore=26).matrix.sum() == 1


def test_colours_of_a_large_scene_and_of_many_classes(count):
    rng = np.random.default_rng(0)
    colors = np.unique(rng.integers(256, size=(400, 3), dtype=np.uint8), axis=0)[:300]
    truth, pred = (np.minimum(each, 299) for each in scene((200, 333), 300))
    counts = count(colors[truth], colors[pred], classes=segscore.Labels(300, colors=colors.tolist()))
    assert np.array_equal(counts.matrix, segscore.score(truth=truth, pred=pred, classes=300).matrix)


def test_a_colour_that_is_not_in_the_table(count):
    pred = np.array([[ROAD, (142, 0, 0)]], np.uint8)
    with pytest.raises(ValueError, match=r"out\.png has the colour \(142, 0, 0\).*BGR"):
        count([7, 26], pred, preset="cityscapes")
    with pytest.raises(ValueError, match=r"\(128, 64, 128\), but there is no colour table"):
        count([0, 1], pred, classes=2)


def test_grey_ids_saved_as_rgb(count):
    pred = np.array([[BLACK, (13, 13, 13)]], np.uint8)
    with pytest.raises(ValueError, match=r"\(13, 13, 13\).*all grey.*pred_ids='index'"):
        count([7, 26], pred, preset="cityscapes")
    assert count([7, 26], pred, preset="cityscapes", pred_ids="index").scores().miou == 1


def test_colour_files_beside_id_files(sides):
    for name, pred in (("a", [0, 13]), ("b", np.array([[ROAD, ROAD]], np.uint8))):
        save(sides["truth"] / f"{name}.png", [7, 26])
        save(sides["pred"] / f"{name}.png", pred)
    counts = segscore.evaluate(**sides, preset="cityscapes", threads=1)
    assert counts.sample_scores().iou[:, 0].tolist() == [1, 0.5]
    assert counts.labels.pred_ids == "index and colors"


def test_a_mask_drops_pixels_unchecked(sides, tmp_path):
    for name, inside in (("a", [255, 0, 1]), ("b", [0, 0, 1])):
        save(sides["truth"] / f"{name}.png", [0, 99, 1])
        save(sides["pred"] / f"{name}.png", [1, 98, 1])
        save(tmp_path / "fov" / f"{name}_fov.gif", inside, optimize=False)
    counts = segscore.evaluate(**sides, binary=True, mask=tmp_path / "fov", mask_suffix="_fov")
    assert counts.matrix.tolist() == [[0, 1], [0, 2]]
    assert segscore.evaluate(**sides, classes=2, mask=tmp_path / "fov/a_fov.gif").matrix.sum() == 4
    with pytest.raises(ValueError, match=r"(?s)no mask for 2 of 2.*mask_suffix='_fov'"):
        segscore.evaluate(**sides, classes=2, mask=tmp_path / "fov")
    with pytest.raises(ValueError, match=r"the mask .* do not line up: the shapes differ"):
        segscore.evaluate(**sides, classes=2, mask=save(tmp_path / "short.png", [1, 1]), resize="nearest")


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_resize_equals_torch(count, mode):
    torch, pred = need("torch"), np.random.default_rng(0).integers(4, size=(13, 29), dtype=np.uint8)
    truth = torch.nn.functional.interpolate(torch.from_numpy(pred)[None, None], (31, 17), mode=mode)
    assert count(truth[0, 0].numpy(), pred, classes=4, resize=mode).scores().miou == 1


def test_labels_with_maps(count):
    labels = segscore.Labels(["a", "b"], ignore=0, truth_map={1: 0, 2: 1})
    counts = count([0, 1, 2], [1, 0, 1], classes=labels)
    assert (counts.scores().miou, counts.labels) == (1, labels)
    assert count([0, 1, 2], [1, 0, 1], labels=labels).labels == labels


@pytest.mark.parametrize("threads", [1, 2])
def test_false_positives_in_fractions_among_bytes(sides, threads):
    for name, truth in (("a", [0, 0, 1, 1]), ("b", [0, 0, 0, 0]), ("c", [0, 0, 1, 1])):
        save(sides["truth"] / f"{name}.png", truth)
    save(sides["pred"] / "a.png", [9, 9, 200, 230])
    np.save(sides["pred"] / "b.npy", np.array([[0.9, 0.9, 0, 0]], "f4"))
    save(sides["pred"] / "c.png", [9, 9, 200, 230])
    with pytest.raises(ValueError, match=r"b\.npy holds nothing above 1"):
        segscore.evaluate(**sides, binary=True, threshold=127, threads=threads)
    (sides["pred"] / "c.png").unlink()  # Among floats up to 255, it is just faint.
    np.save(sides["pred"] / "c.npy", np.array([[9, 9, 200, 230]], "f4"))
    counts = segscore.evaluate(**sides, binary=True, threshold=127, threads=threads)
    assert counts.matrix.tolist() == [[8, 0], [0, 4]]


@pytest.mark.parametrize(("first", "odd", "remedy"), [(255, 1, "if every value"), (1, 255, "if 255 marks")])
def test_the_likelier_remedy_for_an_odd_binary_file_comes_first(sides, first, odd, remedy):
    for name, value in (("a", first), ("b", odd)):
        save(sides["truth"] / f"{name}.png", [0, value])
        save(sides["pred"] / f"{name}.png", [0, 1])
    with pytest.raises(ValueError, match=f"the same in all its files; {remedy}"):
        segscore.evaluate(**sides, binary=True, threads=1)


def test_a_faint_miss_among_scores_and_a_mask_of_0_and_1(sides):
    for name, pred in (("a", [9, 9, 200, 230]), ("b", [1, 0, 0, 0])):
        save(sides["truth"] / f"{name}.png", [0, 0, 1, 1])
        save(sides["pred"] / f"{name}.png", pred)
    assert segscore.evaluate(**sides, binary=True, threshold=127).matrix.tolist() == [[4, 0], [2, 2]]
    save(sides["pred"] / "b.png", [0, 0, 1, 1])
    with pytest.raises(ValueError, match=r"b\.png holds nothing above 1"):
        segscore.evaluate(**sides, binary=True, threshold=127)
