"""What the options of a run do to the scores of objects and lesions."""

import json

import numpy as np
import pytest

import segscore
from segscore.measures import Lesions, Objects, Panoptic
from tests.helpers.masks import save
from tests.helpers.object_files import save_coco


def test_an_ignored_id_is_an_object_of_the_prediction(count):
    scores = count([[1, 1, 0, 2, 2, 255]], [[255, 255, 0, 3, 3, 4]], instances=True, ignore=255).scores()
    assert (scores.mean_object_f1, scores.miou) == (1, 1)
    scores = count([[1, 0, 2, 255]], [[255, 0, 255, 0]], instances=True, components=True, ignore=255).scores()
    assert scores.mean_object_f1 == 1


def test_an_ignored_minus_one_is_no_object_of_the_prediction(count):
    found = count(np.int8([[1, 0, -1]]), np.int8([[1, -1, 0]]), ".npy", instances=True, ignore=-1).scores()
    assert found.mean_object_f1 == 1


@pytest.mark.parametrize("absent", ["zero", "one"])
@pytest.mark.parametrize(
    "options",
    [
        {"binary": True, "components": True},
        {"instances": True, "mean_over": [0, 1]},
        {"instances": True, "classes": ["bg", "nucleus"]},
    ],
)
def test_the_background_enters_no_mean_of_objects(count, options, absent):
    counts = count([[1, 0, 2 - ("binary" in options)]], [[1, 0, 0]], **options)
    assert counts.scores(absent).mean_object_recall == 0.5


def test_stuff_enters_no_mean_of_objects(count):
    scan = np.uint32([10 | 1 << 16, 10 | 2 << 16, 40, 40])
    counts = count(scan, scan, ".label", preset="semantickitti", scores="object_f1")
    assert counts.scores().mean_object_f1 == 1 / 8  # The other seven things are absent, and count as 0.


def test_stuff_of_a_json_enters_no_mean_of_objects(tmp_path):
    path = save_coco(tmp_path / "a.json", [[11, 20]])
    assert segscore.evaluate(truth=path, pred=path, scores="object_f1").scores("zero").mean_object_f1 == 1


def test_a_missing_prediction_finds_no_region_free_of_lesions(sides):
    truth = np.zeros((8, 8, 8), np.uint8)
    truth[1:6, 1:6, 1:6] = 2
    for path in (sides["truth"] / "a.npy", sides["truth"] / "b.npy", sides["pred"] / "b.npy"):
        save(path, truth)
    counts = segscore.evaluate(**sides, preset="brats2023", missing="empty", scores="lesion_dice")
    scores = counts.sample_scores().groups
    assert scores.lesion_dice.tolist() == scores.lesion_f1.tolist() == [[0] * 3, [1] * 3]
    assert scores.lesion_hd95.tolist() == [[374] * 3, [0] * 3]


def test_the_penalty_and_the_surface_are_those_of_lesions_too(cli, count):
    truth, pred = np.zeros((2, 40, 12, 9), np.uint8)
    truth[2:9, 2:9, 2:7] = truth[30:37, 2:9, 2:7] = pred[3:16, 4:6, 3:5] = 1
    plain = count(truth, pred, ".npy", classes=2, scores="lesion_hd95").sample_scores().lesion_hd95[0, 1]

    def run(*options):
        found = cli("eval", "gt.npy", "out.npy", "--classes=2", "--scores=lesion_hd95", "--json=-", *options)
        return json.loads(found.out)["per_sample"]["sample_lesion_hd95"][1]

    assert run("--penalty=74") == pytest.approx(plain - 150)
    medpy = count(truth, pred, ".npy", classes=2, measures=Lesions(convention="medpy")).sample_scores()
    assert plain != run("--surface=medpy") == medpy.lesion_hd95[0, 1]
    assert [type(each).__name__ for each in count(truth, pred, ".npy", classes=2, penalty=9).measures] == [
        "Surface"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instances": True, "scores": "rq"}, "^rq is matched by the panoptic rule, and masks of ids at"),
        ({"classes": 2, "components": True, "scores": "stuff_pq"}, "^stuff_pq .*, and components at"),
        ({"classes": 2, "scores": "pq", "iou": 0.7}, "masks of classes have no ids"),
        ({"classes": 2, "scores": ["pq", "object_f1"]}, "masks of classes have no ids"),
        ({"preset": "cityscapes", "scores": ["pq", "aji"]}, "^pq is matched by the panoptic rule, and aji"),
        ({"preset": "cityscapes", "measures": Panoptic(), "iou": 0.7}, "^Panoptic is matched by"),
        ({"preset": "cityscapes", "measures": Objects(), "scores": "rq"}, ", and Objects at"),
    ],
)
def test_two_ways_to_match_are_named(count, options, message):
    with pytest.raises(segscore.InputError, match=message):
        count([[0, 1]], [[0, 1]], **options)


def test_a_score_of_objects_alone_needs_no_panoptic_rule(tmp_path):
    truth, pred = (
        save_coco(tmp_path / "a.json", [[11, 12, 20]]),
        save_coco(tmp_path / "b.json", [[11, 20, 20]]),
    )
    assert (
        segscore.evaluate(truth=truth, pred=pred, scores="object_recall").scores().mean_object_recall == 0.5
    )


def test_a_brats_case_without_a_region_has_a_dice_of_1(cli, tmp_path):
    for name, truth, pred in (("a", [0, 1, 3, 3], [0, 1, 3, 0]), ("b", [0, 1, 2, 2], [0, 1, 2, 2])):
        save(tmp_path / f"truth/{name}-seg.nii.gz", truth)
        save(tmp_path / f"pred/{name}.nii.gz", pred)
    cli(
        "eval",
        tmp_path / "truth",
        tmp_path / "pred",
        "--preset",
        "brats2023",
        "--save",
        tmp_path / "a.counts",
    )
    words = "--scores", "group_sample_dice", "--per-class"
    assert f"{(2 / 3 + 1) / 2:.4f}" in cli("table", tmp_path / "a.counts", *words).out
