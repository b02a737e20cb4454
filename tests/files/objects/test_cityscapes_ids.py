"""Cityscapes' predictions that hold their own ids, and instanceIds that do not fit their labels."""

import json
from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save
from tests.helpers.object_files import label_ids, save_gtfine, save_results, streets

RAW = segscore.preset("cityscapes", truth="raw").truth_map
INDEX_OF = np.array([255 if RAW[k] is None else RAW[k] for k in range(34)])
TRUTH, PRED = streets(3)
# Every pixel has a class, as in a model's output.
PRED = np.where(INDEX_OF[label_ids(PRED)] == 255, 7, PRED)
CLASSES, NUMBERS, IS_THING = INDEX_OF[label_ids(PRED)], PRED % 1000, PRED >= 1000
# By name, the predictions and their `pred_ids`.
ENCODINGS = {
    "instanceIds": (PRED, "raw"),
    "instanceTrainIds": (np.where(IS_THING, 1000 * CLASSES + NUMBERS, CLASSES), "index"),
    "every index times 1000": (1000 * CLASSES + np.where(IS_THING, NUMBERS, 1), "index"),
    "every raw id times 1000": (np.where(IS_THING, PRED, 1000 * PRED + 1), "raw"),
}


def evaluate(sides, truth, pred, **options):
    save_gtfine(sides["truth"], np.uint16(truth))
    save_results(sides["pred"], np.uint16(pred))
    return segscore.evaluate(**sides, preset="cityscapes", **options)


@pytest.mark.parametrize("score", ["pq", "object_f1"])
@pytest.mark.parametrize("name", list(ENCODINGS)[1:])
def test_every_encoding_has_the_same_objects(sides, name, score):
    found, wanted = (
        evaluate(sides, TRUTH, pred, pred_ids=ids, scores=score)
        for pred, ids in (ENCODINGS[name], ENCODINGS["instanceIds"])
    )
    assert found.matrix.tolist() == wanted.matrix.tolist()
    np.testing.assert_equal(found.scores().objects, wanted.scores().objects)


def test_a_file_of_only_road_and_things_is_read_like_the_others(sides):
    truth = [[[7, 7, 26001]], [[7, 8, 26001]]]
    assert evaluate(sides, truth, [[[1, 1, 13001]], [[1, 1001, 13001]]], scores="pq").scores().mean_pq == 1


def test_poles_may_be_objects_beside_plain_stuff(sides):
    assert evaluate(sides, [[[7, 8, 17]]], [[[0, 1, 5001]]], scores="pq").scores().mean_pq == 1


@pytest.mark.parametrize("name", ENCODINGS)
def test_iiou_and_the_result_file_take_predictions_with_ids(cli, name):
    save_gtfine(Path("gt"), TRUTH)
    outputs = []
    for pred, ids in (ENCODINGS[name], (label_ids(PRED), "raw")):
        save_results(Path("out"), pred.astype(np.uint16))
        words = "--preset=cityscapes", f"--pred-ids={ids}", "--scores=iou,iiou", "--json=-"
        result = cli("eval", "gt", "out", *words, "--cityscapes-json=result.json")
        assert not result.code, result.err
        written = json.loads(Path("result.json").read_text())
        assert written["averageScoreInstClasses"] == json.loads(result.out)["mean_iiou"]
        outputs.append((written["confMatrix"], written["averageScoreInstClasses"]))
    assert outputs[0] == (outputs[1][0], pytest.approx(outputs[1][1]))


def test_a_value_of_no_class_is_named_as_it_is_stored(sides):
    with pytest.raises(ValueError, match="holds the value 65535,"):
        evaluate(sides, [[[7, 26001]]], [[[65535, 13001]]], scores="iiou")
    assert evaluate(sides, [[[7, 26001]]], [[[65535, 13001]]], scores="iiou", ignore=65535).missed[0] == 1


@pytest.mark.parametrize("side", ["truth", "pred"])
@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (np.uint16([[7, 24001, 24001]]), r"has 'car' where its ids in \S+ have 24001"),
        (np.uint16([[7, 1, 2]]), r"has 'car' where its ids in \S+ have 1"),
        (np.uint16([[7, 26001, 26002]]).astype(np.uint8), "8 bits"),
        (np.uint8([[7, 26, 26]]), "8 bits"),
    ],
)
def test_ids_must_fit_the_labels_beside_them(sides, side, ids, message):
    paths = {name: save_gtfine(root, np.uint16([[[7, 26001, 26002]]]))[0] for name, root in sides.items()}
    options = {"preset": "cityscapes", "pred_suffix": "_gtFine_labelIds", "pred_ids": "raw", "scores": "pq"}
    assert segscore.evaluate(**sides, **options).scores().mean_pq == 1
    save(Path(paths[side].replace("labelIds", "instanceIds")), ids)
    with pytest.raises(ValueError, match=message):
        segscore.evaluate(**sides, **options)


def test_the_ids_of_another_image_are_refused_on_stuff_too(sides):
    [path] = save_gtfine(sides["truth"], np.uint16([[[7, 8]]]))
    save(Path(path.replace("labelIds", "instanceIds")), np.uint16([[7, 26001]]))
    save_results(sides["pred"], np.uint8([[[0, 1]]]))
    with pytest.raises(ValueError, match="has 'sidewalk' where"):
        segscore.evaluate(**sides, preset="cityscapes", scores="iiou")


def test_ids_fit_labels_that_are_indices(sides):
    for path, ids in zip(save_gtfine(sides["truth"], TRUTH), TRUTH, strict=True):
        save(Path(path.replace("labelIds", "labelTrainIds")), INDEX_OF[label_ids(ids)].astype(np.uint8))
    save_results(sides["pred"], CLASSES.astype(np.uint8))
    first, second = (
        segscore.evaluate(**sides, preset="cityscapes", truth_ids=ids, scores="iiou").scores().mean_iiou
        for ids in ("raw", "index")
    )
    assert 0 < first == pytest.approx(second)
