"""Pooled scores as users meet them: known answers, text, plain data and bad arguments."""

import copy
import json
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segscore
from segscore import Labels, Scores
from tests.helpers.runs import AWKWARD, PRED, TRUTH, counted


def changed(array, value):
    array = array.copy()
    array[0, 0, 0] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, {"miou": 0.508207, "mean_dice": 0.603383, "kappa": 0.690722, "mcc": 0.692694}),
        ({}, {"pixel_accuracy": 0.791667, "mean_accuracy": 0.790476, "fw_iou": 0.683817}),
        ({"absent": "zero"}, {"miou": 0.406566}),
        ({"absent": "one"}, {"miou": 0.606566}),
        ({"absent": "skip-empty-truth"}, {"miou": 0.677609}),
        ({"truth": changed(TRUTH, 255)}, {"miou": 0.501389}),
        ({"pred": changed(PRED, 255)}, {"miou": 0.485480, "mcc": 0.643634}),
        ({"ignore": 0}, {"miou": 0.488095}),
    ],
)
def test_one_fixture_under_many_conventions(backend, arguments, expected):
    scores = backend.scores(5, **{"truth": TRUTH, "pred": PRED, "ignore": 255, **arguments})
    assert {name: getattr(scores, name) for name in expected} == pytest.approx(expected, abs=5e-7)


def test_a_missed_class_is_zero_not_nan():
    scores = segscore.score(truth=[0, 0, 1], pred=[0, 1, 0], classes=2)
    assert (scores.dice.tolist(), scores.mean_dice) == ([0.5, 0], 0.25)


def test_mean_over_keeps_the_pixels_of_the_other_classes():
    for mean_over in (1, [1], "car", ["car"]):
        inputs = {"truth": [0, 0, 0, 1, 1], "pred": [1, 1, 0, 1, 1]}
        assert segscore.score(**inputs, classes=["road", "car"], mean_over=mean_over).miou == 0.5


def test_overlapping_groups():
    labels = Labels(4, groups={"whole": [1, 2, 3], "core": [2, 3]})
    assert segscore.score(truth=[1, 2, 3, 0], pred=[2, 1, 3, 0], classes=labels).groups.dice.tolist() == [
        1,
        0.5,
    ]


def test_an_ignored_class_leaves_every_mean():
    labels = Labels(4, ignore=3, groups={"kept": [0, 1], "gone": [3]}, absent="zero")
    scores = segscore.score(truth=[0, 1, 2, 3], pred=[0, 1, 2, 3], classes=labels)
    assert (scores.miou, scores.groups.miou, scores.classes_in_mean, scores.absent) == (1, 1, 3, "zero")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: segscore.ConfusionMatrix(2).scores(), ValueError, "no pixel was scored"),
        (lambda: counted(2, [255], [0], None).scores(), ValueError, "no pixel was scored"),
        (lambda: counted().scores("nan"), ValueError, "skip-empty-truth"),
        (lambda: counted().scores(mean_over="car"), ValueError, "no class is named 'car'"),
        (lambda: counted().scores(mean_over=[]), ValueError, "names no class"),
        (lambda: counted().scores().groups, ValueError, "no groups"),
        (lambda: counted().scores().fbeta(0), ValueError, "beta"),
        (lambda: counted().scores().normalized("true"), ValueError, "'row', 'column' or 'total'"),
        (lambda: Scores.from_matrix([[1, 2, 3]]), ValueError, r"square.*\(1, 3\)"),
        (lambda: Scores.from_matrix([[1, -1], [0, 1]]), ValueError, "negative"),
        (lambda: Scores.from_matrix([[np.nan]]), ValueError, "NaN"),
        (lambda: Scores.from_matrix([["1"]]), TypeError, "integers or floats"),
        (lambda: Scores.from_matrix([[1]], classes=2), ValueError, "2 classes"),
    ],
)
def test_bad_requests(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_narrow_matrices_are_widened():
    assert Scores.from_matrix(np.full((2, 2), 200, np.uint8)).support.tolist() == [400, 400]


def test_to_dict_is_strict_json():
    scores = counted(pred=changed(PRED, 255)).scores("one", mean_over=[1, 2, 4])
    data = json.loads(json.dumps(scores.to_dict(), allow_nan=False))
    assert data == scores.to_dict()
    assert data["matrix"] == scores.matrix.tolist()
    assert (data["iou"][4], data["missed"], data["miou"]) == (None, [1, 0, 0, 0, 0], scores.miou)
    assert (data["absent"], data["mean_over"], data["classes_in_mean"]) == ("one", ["1", "2", "4"], 3)
    assert all(type(count) is int for count in data["support"])


def test_text():
    scores = Scores.from_matrix(
        [[3000, 1000, 0], [0, 4, 0], [0, 0, 0]], classes=["road", "車", "sky"], mean_over=[0, 2]
    )
    lines = str(scores).splitlines()
    assert lines[:6] == [
        "Pooled over all pixels",
        "class     IoU    Dice  precision  recall  support",
        "-----  ------  ------  ---------  ------  -------",
        "road   0.7500  0.8571     1.0000  0.7500    4,000",
        "車 *   0.0040  0.0079     0.0040  1.0000        4",
        "1 class in neither input: sky",
    ]
    assert "mIoU                    0.7500" in lines
    assert lines[-1].startswith("means over 1 of 3 classes; absent: skip; truth: index; prediction: index")


def test_names_stay_text_in_a_terminal_and_a_notebook():
    scores = counted(AWKWARD).scores()
    assert "[red]" in str(scores)
    assert r"\x1b[31mred\nline" in str(scores)
    html = scores._repr_html_()
    assert "<script" not in html
    assert "<td>&lt;script&gt;alert(1)&lt;/script&gt;</td><td>0.7273</td>" in html
    assert "<td>mIoU</td><td>0.5082</td>" in html


@pytest.mark.parametrize(("step", "side"), [(1, "above"), (-1, "below")])
def test_shifted_labels_are_pointed_out(step, side):
    scores = Scores.from_matrix(90 * np.eye(6, k=step, dtype=int) + 1)
    assert f"the labels look shifted by one: most predictions are one class {side}" in str(scores)


def test_a_shift_is_seen_beside_a_large_background_that_is_right():
    matrix = 10 * np.eye(6, k=1, dtype=int)
    matrix[0] = [10**6, 0, 0, 0, 0, 0]
    assert "shifted" in Scores.from_matrix(matrix).to_dict()["hint"]


@pytest.mark.parametrize(
    "matrix",
    [
        [[1]],
        [[0, 9], [0, 1]],
        [[0, 9], [9, 0]],
        np.eye(5),
        np.ones((5, 5)),
        [[0, 99, 0], [0, 1, 0], [0, 0, 1]],
    ],
)
def test_a_poor_model_is_not_called_shifted(matrix):
    assert Scores.from_matrix(matrix).to_dict()["hint"] is None


@pytest.mark.parametrize(
    "change",
    [
        lambda counts: counts.update(truth=[0], pred=[1]),
        lambda counts: counts.update(truth=[0], pred=[1], ids=["new"]),
        lambda counts: counts.__iadd__(counts.without_samples()),
        segscore.ConfusionMatrix.reset,
        lambda counts: counts.scores().matrix.fill(0),
    ],
)
def test_scores_do_not_change_with_later_counts(change):
    counts = counted(Labels(5, groups={"g": [0, 1]}))
    expected = counts.scores().to_dict()
    held = [counts.scores(), copy.copy(counts.scores()), pickle.loads(pickle.dumps(counts.scores()))]
    change(counts)
    assert [scores.to_dict() for scores in held] == [expected] * 3


def test_scores_taken_in_the_middle_of_an_update_keep_their_matrix():
    counts, started, go_on = counted(ids=None), threading.Event(), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            started.set()
            assert go_on.wait(30)
            return TRUTH

    before = counts.matrix
    thread = threading.Thread(target=lambda: counts.update(truth=Slow(), pred=PRED))
    thread.start()
    assert started.wait(30)
    scores = counts.scores()
    go_on.set()
    thread.join()
    assert_array_equal(scores.matrix, before)
    assert_array_equal(counts.matrix, 2 * before)


def test_changing_a_result_changes_no_other():
    scores = counted(weights=0.5).scores()
    scores.support[:] = scores.iou[:] = 0
    assert_allclose([scores.miou, scores.fw_iou], [0.508207, 0.683817], atol=5e-7)
