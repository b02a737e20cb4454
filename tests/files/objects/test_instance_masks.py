"""Masks of ids, and connected components, from files."""

import json

import numpy as np
import pytest

import segscore
from segscore.measures import Lesions, Objects
from tests.helpers.masks import UTM, optimised, save, with_palette
from tests.helpers.object_files import as_colors
from tests.helpers.objects import instances

RNG = np.random.default_rng(0)
TRUTH, PRED = np.stack([instances(RNG, (40, 50), 2, 20, False) for _ in range(10)], 1)[2:]


def by_arrays(truth=TRUTH, pred=PRED, measure=None, void=False):
    labels = segscore.Labels(["background", "object"], 255, mean_over=["object"])
    counts = segscore.ConfusionMatrix(labels, measures=[measure or Objects()])
    ids = {"truth_instances": truth, "pred_instances": None if counts.measures[0].components else pred}
    counts.update(truth=np.where(void, 255, truth > 0), pred=pred > 0, **ids)
    return summary(counts)


def summary(counts):
    scores = counts.scores()
    found = [scores.objects[name][:, 1].tolist() for name in ("tp", "fp", "fn")]
    return counts.matrix.tolist(), found, round(scores.mean_pq, 12), scores.miou


def evaluate(sides, write, ext, truth=TRUTH, pred=PRED, **options):
    for side, masks in zip(sides.values(), (truth, pred), strict=True):
        for k, mask in enumerate(masks):
            write(side / f"{k}{ext}", mask)
    return segscore.evaluate(**sides, **{"instances": True, **options})


WRITERS = {
    "8 bits": (".png", lambda path, ids: save(path, ids.astype(np.uint8))),
    "16 bits": (".png", lambda path, ids: save(path, (ids * 2048).astype(np.uint16))),
    "packed by optipng": (".png", lambda path, ids: optimised(save(path, (ids * 9).astype(np.uint8)))),
    "colours": (".png", lambda path, ids: save(path, as_colors(ids % 3 * 256 + ids // 3 * 65536))),
    "greys as colours": (".png", lambda path, ids: save(path, as_colors(ids * 0x010101))),
    "palette": (".png", lambda path, ids: with_palette(path, ids, [0, *[(255, 0, 0), (0, 255, 0)] * 20])),
    "32 bits": (".tif", lambda path, ids: save(path, (ids << 26).astype(np.uint32))),
    "0 as no data": (".tif", lambda path, ids: save(path, ids.astype(np.int32), nodata=0, **UTM)),
    "floats": (".tif", lambda path, ids: save(path, ids.astype(np.float32))),
    "64 bits": (".npy", lambda path, ids: save(path, ids << 58)),
    "negative": (".npy", lambda path, ids: save(path, (-2 * ids).astype(">i2"))),
    "volume": (".nii.gz", lambda path, ids: save(path, ids.astype(np.int16))),
    "points": (".label", lambda path, ids: save(path, ids << 16 | 10)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_any_way_to_store_ids(sides, kind):
    assert summary(evaluate(sides, *WRITERS[kind][::-1])) == by_arrays()


def test_a_perfect_segmentation_with_other_ids(cli, sides):
    evaluate(sides, save, ".npy", pred=(TRUTH > 0) * (100 - TRUTH))
    found = json.loads(cli("eval", *sides.values(), "--instances", "--json", "-").out)
    assert (found["classes"], found["miou"], found["mean_object_f1"], found["mean_pq"]) == (
        ["background", "object"],
        1,
        1,
        1,
    )


def test_thresholds_and_the_least_size(cli, sides):
    evaluate(sides, save, ".npy")
    for text, thresholds in (("0.5,0.75", [0.5, 0.75]), ("0.5:0.05:0.95", np.arange(0.5, 0.96, 0.05))):
        cli("eval", *sides.values(), "--instances", "--iou", text, "--min-size", 9, "--save", "run")
        assert summary(segscore.load("run")) == by_arrays(measure=Objects(thresholds, min_size=9))
    assert (
        "its first, its step and its last"
        in cli("eval", *sides.values(), "--instances", "--iou", "0.5:0.95:0.05").err
    )


@pytest.mark.parametrize(
    ("ext", "void", "options"), [(".npy", -1, {"ignore": -1}), (".npy", 1, {"ignore": 1}), (".tif", 999, {})]
)
def test_truth_that_is_not_scored(sides, ext, void, options):
    gaps = np.broadcast_to(np.arange(50) < 9, TRUTH.shape)
    counts = evaluate(
        sides,
        lambda path, ids: save(path, ids.astype(np.int32), nodata=999),
        ext,
        np.where(gaps, void, 2 * TRUTH),
        2 * PRED,
        **options,
    )
    assert summary(counts) == by_arrays(void=gaps)


def test_a_smaller_prediction_and_a_missing_one(sides):
    half = PRED[:, ::2, ::2]
    whole = np.kron(half, np.ones((2, 2), int)) * (np.arange(10) < 9)[:, None, None]
    counts = evaluate(sides, save, ".npy", pred=half[:9], resize="nearest", missing="empty")
    assert summary(counts)[1:3] == by_arrays(pred=whole)[1:3]


@pytest.mark.parametrize(("scale", "options"), [(255, {}), (0.9, {"threshold": 0.5})])
def test_true_ids_against_the_components_of_a_prediction(sides, scale, options):
    counts = evaluate(sides, save, ".npy", pred=(PRED > 0) * scale, components=True, **options)
    assert summary(counts) == by_arrays(measure=Objects(components=True))


def test_components_and_lesions_equal_those_of_arrays(cli, sides):
    truth, pred = (np.stack([side, side[::-1]]) % 3 for side in (TRUTH, PRED))
    evaluate(sides, save, ".npy", truth, pred)
    cli(
        "eval",
        *sides.values(),
        "--classes",
        3,
        "--components",
        "--dilation",
        1,
        "--min-volume",
        2,
        "--save",
        "run",
    )
    counts = segscore.ConfusionMatrix(3, measures=[Objects(components=True), Lesions(1, 2)])
    counts.update(truth=truth, pred=pred)
    for name in ("pq", "aji", "lesion_dice"):
        mine, theirs = (getattr(each.sample_scores(), name) for each in (segscore.load("run"), counts))
        np.testing.assert_array_equal(mine, theirs)
        assert 0 < mine[0, 1] < 1


def test_many_small_files_and_a_cluster(sides, cluster):
    truth, pred = np.tile(TRUTH, (30, 1, 1)), np.tile(PRED, (30, 1, 1))
    for options in ({}, {"scheduler": cluster.scheduler_address}):
        assert summary(evaluate(sides, save, ".npy", truth, pred, **options)) == by_arrays(truth, pred)


@pytest.mark.parametrize(
    ("pred", "options", "message"),
    [
        (PRED / 2, {}, "ids of objects are whole numbers, but the prediction holds"),
        (PRED * np.nan, {}, "NaN"),
        (PRED, {"threshold": 0.5}, "would erase the ids"),
        (PRED, {"scores": "things_pq"}, "things_pq is matched by the panoptic rule, and masks of ids at"),
        (PRED, {"instances": False, "binary": True, "min_size": 3}, "no score counts any"),
    ],
)
def test_mistakes(sides, pred, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(sides, save, ".npy", pred=pred, **options)


def test_a_lossy_file_is_refused(sides):
    with pytest.raises(ValueError, match="JPEG, which changes the ids"):
        evaluate(sides, WRITERS["8 bits"][1], ".jpg")
