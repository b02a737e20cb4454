"""Small inputs with known answers, on every array library and back end."""

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from tests.helpers.backends import host
from tests.helpers.emulation import EmulatedRuntime

TRUTH = np.array([[[0, 0, 0, 0], [1, 1, 1, 1]], [[0, 0, 0, 0], [0, 0, 2, 2]], [[1, 1, 1, 2], [2, 2, 2, 2]]])
PRED = np.array([[[0, 0, 0, 1], [1, 1, 1, 3]], [[0, 0, 0, 0], [0, 1, 2, 0]], [[1, 1, 2, 2], [2, 2, 2, 2]]])


def near(value):
    return pytest.approx(value, abs=1e-6, nan_ok=True)


def corner(array, value):
    changed = array.copy()
    changed[0, 0, 0] = value
    return changed


def test_one_fixture_under_every_convention(backend):
    counts = backend.count(5, ignore=255, truth=TRUTH, pred=PRED, ids=["a", "b", "c"])
    policies = {"skip": 0.508207, "zero": 0.406566, "one": 0.606566, "skip-empty-truth": 0.677609}
    assert {policy: counts.scores(policy).miou for policy in policies} == near(policies)
    s = counts.scores()
    assert (s.pixel_accuracy, s.mean_accuracy, s.fw_iou) == near((0.791667, 0.790476, 0.683817))
    assert (s.mean_dice, s.kappa, s.mcc) == near((0.603383, 0.690722, 0.692694))
    assert s.to_dict() == near_all(counts.to_host().scores().to_dict())
    assert "0.5082" in str(s)
    per_sample = counts.sample_scores()
    assert [per_sample.mean("iou", first=first) for first in ("classes", "samples", None)] == near(
        [0.534921, 0.455258, 0.508036]
    )
    assert counts.interval("miou") == counts.to_host().interval("miou")
    assert counts.backend == backend.kind


def near_all(summary):
    return {key: near(value) if isinstance(value, float) else value for key, value in summary.items()}


def test_the_fixture_with_void_and_stray_values(backend):
    assert backend.scores(5, ignore=255, truth=corner(TRUTH, 255), pred=PRED).miou == near(0.501389)
    missed = backend.scores(5, ignore=255, truth=TRUTH, pred=corner(PRED, 255))
    assert (missed.miou, missed.mcc) == near((0.485480, 0.643634))
    assert host(missed.missed).tolist() == [1, 0, 0, 0, 0]
    assert backend.scores(5, ignore=0, truth=TRUTH, pred=PRED).miou == near(0.488095)
    counts = backend.count(5, ignore=255, truth=TRUTH, pred=PRED)
    backend.refuses(counts, "truth holds the value 7,", truth=corner(TRUTH, 7), pred=PRED)
    backend.refuses(counts, "pred holds the value 6,", truth=TRUTH, pred=corner(PRED, 6))


def test_a_narrow_index_does_not_wrap(backend):
    fourteen = np.array([14], np.uint8)
    assert np.argwhere(host(backend.count(19, truth=fourteen, pred=fourteen).matrix)).tolist() == [[14, 14]]


@pytest.mark.parametrize("weight", [2**24 + 1, 2**32 + 1, 2**53 + 1])
def test_large_cells_are_exact(backend, weight):
    counts = backend.count(2, truth=[1], pred=[1], weights=weight)
    backend.update(counts, truth=[1, 1], pred=[1, 1])
    assert host(counts.matrix).tolist() == [[0, 0], [0, weight + 2]]


@pytest.mark.parametrize("pattern", [[1], [1, 0, 1, 2]], ids=["runs", "noise"])
def test_one_update_of_more_than_2_to_the_32_pixels_in_a_cell(pattern):
    row = np.tile(np.array(pattern, np.uint8), 2**18 // len(pattern))
    rows = (2**32 + 2**18) // int((row == 1).sum())
    segscore.set_num_threads(1)
    counts, labels = ConfusionMatrix(3), np.broadcast_to(row, (rows, row.size))
    counts.update(truth=labels, pred=labels)
    assert counts.matrix.tolist() == np.diag(np.bincount(row, minlength=3) * rows).tolist()
    assert counts.matrix[1, 1] > 2**32


def test_a_missed_class_scores_0(backend):
    s = backend.scores(2, truth=[0, 0, 1], pred=[0, 1, 0])
    assert (host(s.dice).tolist(), s.mean_dice) == ([0.5, 0], 0.25)


def test_several_ignored_values(backend):
    s = backend.scores(3, ignore={254, 255}, truth=[2, 255, 0, 0, 254], pred=[2, 1, 0, 2, 0])
    assert host(s.iou).tolist() == near([0.5, np.nan, 0.5])


@pytest.mark.parametrize("ignore", [3, -100, -1, 0, 4, 255])
def test_a_perfect_prediction_scores_1_whatever_is_ignored(backend, ignore):
    values = [0, 1, 2, 3, ignore]
    for absent in ("skip", "zero"):
        assert backend.scores(4, ignore=ignore, absent=absent, truth=values, pred=values).miou == 1


def test_mean_over_keeps_the_pixels(backend):
    assert backend.scores(2, mean_over=[1], truth=[0, 0, 0, 1, 1], pred=[1, 1, 0, 1, 1]).miou == 0.5


def test_predicting_void_is_a_miss(backend):
    assert host(backend.scores(2, ignore=255, truth=[1] * 4, pred=[1, 255, 255, 255]).iou)[1] == 0.25


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int64", 4), ("int64", 256), ("int64", 2**32), ("int8", -1), ("uint64", 2**64 - 1), ("float32", 300)],
)
def test_a_stray_value_is_named_on_either_side(backend, dtype, value):
    counts = backend.count(3, ignore=-2, truth=[0, 1], pred=[1, 1])
    good, bad = np.array([0, 1], dtype), np.array([value, 1], dtype)
    backend.refuses(counts, f"pred holds the value {value},", truth=good, pred=bad)
    backend.refuses(counts, f"truth holds the value {value},", truth=bad, pred=good)


def test_dropped_pixels_are_not_checked(backend):
    weights = np.array([1, np.nan, 0, 0.0])
    counts = backend.count(2, ignore=9, truth=[0, 9, 77, 1], pred=[0, 55, 0, 66], weights=weights)
    backend.update(counts, truth=[77, 1], pred=[0, 1], weights=[False, True])
    backend.update(counts, truth=[77], pred=[0], weights=0)
    assert host(counts.matrix).tolist() == [[1, 0], [0, 1]]


def test_nothing_scored(backend):
    for counts in (ConfusionMatrix(2), backend.count(2, ignore=255, truth=[255, 255], pred=[0, 1])):
        with pytest.raises(ValueError, match="no pixel was scored"):
            counts.scores()


def test_ignore_applies_before_the_map(backend):
    s = backend.scores(Labels(2, ignore=0, truth_map={1: 0, 2: 1}), truth=[0, 1, 2], pred=[1, 0, 1])
    assert (s.miou, s.classes_in_mean) == (1, 2)


def test_a_map_is_one_simultaneous_look_up(backend):
    counts, truth = ConfusionMatrix(Labels(4, truth_map={1: 2, 2: 3, 3: 3})), backend.put([1, 2, 3])
    assert backend.update(counts, truth=truth, pred=[2, 3, 3]).scores().pixel_accuracy == 1
    assert host(getattr(truth, "array", truth)).tolist() == [1, 2, 3]
    backend.refuses(counts, "value 0, which truth_map does not list", truth=[0], pred=[0])


def test_overlapping_groups(backend):
    labels = Labels(4, groups={"whole": [1, 2, 3], "core": [2, 3]})
    assert host(backend.scores(labels, truth=[1, 2, 3, 0], pred=[2, 1, 3, 0]).groups.dice).tolist() == [
        1,
        0.5,
    ]


@pytest.mark.parametrize("value", [0.9, np.nan, np.inf, 1e-40])
def test_scores_given_as_labels(backend, value):
    pred = np.array([value, 0.7 if value == 0.9 else 1], np.float32)
    message = (
        "logits=.*threshold=" if np.isfinite(value) else f"{value}, but labels must be whole numbers(?!;)"
    )
    backend.refuses(ConfusionMatrix(2), message, truth=[1, 1], pred=pred)


def test_fractional_weights(backend):
    counts = backend.count(2, truth=[0, 1], pred=[0, 1], weights=[0.5, 0.9])
    backend.update(counts, truth=[0], pred=[0])
    backend.update(counts, truth=[0], pred=[1], weights=0.25)
    assert host(counts.matrix).tolist() == [[1.5, 0.25], [0, 0.9]]
    for bad in ([1, -0.5], [np.nan, 1], [1, np.inf], [1, -1], -2.0):
        backend.refuses(counts, "weights must be finite", truth=[0, 1], pred=[0, 1], weights=bad)
    counts.reset()
    assert host(backend.update(counts, truth=[0], pred=[0]).matrix).dtype == np.int64


@pytest.mark.parametrize(("classes", "run"), [(2, 1), (2, 1000), (1500, 1)])
def test_many_equal_float_weights_add_up(kernels, classes, run, monkeypatch):
    monkeypatch.setattr(EmulatedRuntime, "optimise", "-O1")
    labels = np.arange(4_000_000) // run % 2
    counts = kernels.count(classes, truth=labels, pred=labels, weights=np.full(labels.shape, 0.1))
    assert host(counts.matrix).diagonal()[:2] == pytest.approx([200_000] * 2, rel=1e-12)


def test_logits_are_interpolated_before_the_argmax(backend):
    logits = np.array([[[[6, 0]], [[0, 1]]]], np.float32)
    assert backend.scores(2, truth=[[[0, 0, 0, 1]]], logits=logits, resize="bilinear").pixel_accuracy == 1


def test_a_class_masked_with_minus_infinity_survives_the_resize(backend):
    logits = np.array([[[[-np.inf, -np.inf]], [[0, 1]]]], np.float32)
    assert (
        backend.scores(2, truth=np.ones((1, 3, 6), int), logits=logits, resize="bilinear").pixel_accuracy == 1
    )
    logits[0, 1, 0, 0] = np.nan
    backend.refuses(
        ConfusionMatrix(2), "NaN", truth=np.ones((1, 3, 6), int), logits=logits, resize="bilinear"
    )


@pytest.mark.parametrize(
    ("truth", "other", "arguments"),
    [
        ((2, 1, 4, 6), (2, 4, 6), {}),
        ((2, 4, 6), (2, 4, 6, 1), {}),
        ((2, 1, 4, 6), (2, 4, 6), {"weights": np.ones((2, 1, 1, 1), int)}),
        ((2, 1, 4, 6), (2, 4, 6), {"weights": np.ones((2, 4, 6), bool)}),
        ((2, 4, 6), (2, 4, 6), {"weights": np.ones((2, 1, 4, 6), bool)}),
        ((2, 1, 4, 6), (2, 2, 3), {"resize": "nearest"}),
        ((2, 4, 6, 1), (2, 2, 3, 1), {"resize": "nearest"}),
        ((2, 1, 4, 6), (2, 2, 4, 6), {"axis": 1}),
        ((2, 4, 6, 1), (2, 2, 3, 2), {"axis": -1, "resize": "bilinear"}),
        ((8, 6), (2, 8, 6), {"axis": 0}),
        ((2, 4, 6), (2, 1, 2, 3), {"threshold": 0.5, "resize": "bilinear"}),
        ((1, 8, 6), (8, 6), {"ids": ["only"]}),
    ],
)
def test_a_channel_axis_of_length_1_may_come_and_go(backend, truth, other, arguments):
    side = "logits" if {"axis", "threshold"} & set(arguments) else "pred"
    counts = backend.count(2, truth=np.ones(truth, int), **{side: np.zeros(other, np.float32)}, **arguments)
    assert host(counts.matrix).tolist() == [[0, 0], [48, 0]]


def test_4096_classes(kernels):
    truth, pred = np.array([[4095, 0, 4095, 17]], np.int16), np.array([[4095, 4094, 4095, -1]], np.int16)
    counts = kernels.count(4096, ignore=-1, truth=truth, pred=pred)
    matrix = host(counts.matrix)
    assert (matrix[4095, 4095], matrix[0, 4094], matrix.sum(), host(counts.missed)[17]) == (2, 1, 3, 1)


def test_a_last_channel_is_not_taken_for_the_width():
    truth, pred = np.random.default_rng(0).integers(3, size=(2, 1, 4, 4))
    matrices = [
        segscore.score(
            truth=truth[where], pred=pred[where], classes=3, resize="nearest", input_size=(8, 8)
        ).matrix
        for where in (..., (..., None))
    ]
    np.testing.assert_array_equal(*matrices)


def test_changing_a_returned_array_changes_no_score(backend):
    s = backend.scores(Labels(5, ignore=255, groups={"g": [0, 1]}), truth=TRUTH, pred=corner(PRED, 255))
    before = backend.scores(s.labels, truth=TRUTH, pred=corner(PRED, 255))
    for array in (s.matrix, s.missed, s.iou, s.support):
        array[...] = 7
    assert s.to_dict() == before.to_dict()
    np.testing.assert_array_equal(host(s.normalized()), host(before.normalized()))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_message_keeps_the_smallest_fraction(dtype):
    pred = np.nextafter(np.array([3], dtype), np.array([4], dtype))
    with pytest.raises(ValueError, match=r"the value 3\.0+[1-9]\d*, but labels must be whole"):
        segscore.score(truth=[3], pred=pred, classes=5)
