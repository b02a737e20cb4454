"""Every formula against its textbook form, on each array library, and against other tools."""

import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import Labels, SampleScores, Scores
from segscore.scoring import formulas, hints, means
from segscore.scoring.catalogue import OF_MATRIX
from segscore.scoring.counts import Counts, group_hits, margins, normalized
from segscore.storage.columns import COUNTS
from segscore.storage.sample_log import Samples
from tests.helpers.needs import need
from tests.helpers.runs import POLICIES, random_masks

# Class 3 is only predicted, 4 is in neither input, and 5 is never predicted.
MATRIX = np.array(
    [
        [9, 1, 0, 2, 0, 0],
        [3, 7, 1, 0, 0, 0],
        [0, 2, 5, 1, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [1, 0, 3, 0, 0, 0],
    ]
)
GROUPS = {"low": [0, 1, 2], "middle": [1, 2, 3], "unused": [4], "only predicted": [3]}
TEXTBOOK = {
    "iou": lambda tp, fp, fn, tn: (tp, tp + fp + fn),
    "dice": lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn),
    "precision": lambda tp, fp, fn, tn: (tp, tp + fp),
    "recall": lambda tp, fp, fn, tn: (tp, tp + fn),
    "specificity": lambda tp, fp, fn, tn: (tn, tn + fp),
    "npv": lambda tp, fp, fn, tn: (tn, tn + fn),
    "fpr": lambda tp, fp, fn, tn: (fp, fp + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp * (tn + fp) + tn * (tp + fn), 2 * (tp + fn) * (tn + fp)),
}
MEANS = {{"iou": "miou", "recall": "mean_accuracy"}.get(name, f"mean_{name}"): name for name in TEXTBOOK}


def two_by_two(members):
    inside = np.isin(np.arange(len(MATRIX)), members)
    sides = (inside, inside), (~inside, inside), (inside, ~inside), (~inside, ~inside)
    return [int(MATRIX[np.ix_(*side)].sum()) for side in sides]


def textbook(name, cells):
    top, bottom = TEXTBOOK[name](*cells)
    return top / bottom if bottom else math.nan


def textbook_mean(name, sets, absent):
    values = []
    for tp, fp, fn, tn in map(two_by_two, sets):
        if tp + fp + fn == 0:
            values += [
                1 - fill if name == "fpr" else fill for fill in {"zero": [0], "one": [1]}.get(absent, [])
            ]
        elif tp + fn > 0 or absent != "skip-empty-truth":
            value = textbook(name, (tp, fp, fn, tn))
            is_an_error = name == "precision" or (
                name in ("recall", "balanced_accuracy") and absent in ("zero", "one")
            )
            values.append(0 if is_an_error and math.isnan(value) else value)
    return np.nanmean(values)


@pytest.mark.parametrize("name", TEXTBOOK)
@pytest.mark.parametrize("scale", [1, 0.25])
def test_per_class_and_per_group(library, name, scale):
    matrix = library(MATRIX * scale)
    scores = Scores.from_matrix(matrix, classes=Labels(6, groups=GROUPS))
    for result, sets in ((scores, range(6)), (scores.groups, GROUPS.values())):
        values = getattr(result, name)
        assert type(values) is type(result.support) is type(matrix)
        assert np.asarray(values).dtype == np.float64
        assert_allclose(np.asarray(values), [textbook(name, two_by_two(each)) for each in sets], rtol=1e-15)
        assert_allclose(np.asarray(result.support), [scale * MATRIX[each].sum() for each in sets])


@pytest.mark.parametrize("absent", POLICIES)
@pytest.mark.parametrize("mean_over", [None, [1, 3, 4]])
def test_means(library, absent, mean_over):
    labels = Labels(6, groups=GROUPS)
    scores = Scores.from_matrix(library(MATRIX), classes=labels, absent=absent, mean_over=mean_over)
    for mean, name in MEANS.items():
        assert type(getattr(scores, mean)) is float
        assert getattr(scores, mean) == pytest.approx(textbook_mean(name, mean_over or range(6), absent))
        assert getattr(scores.groups, mean) == pytest.approx(textbook_mean(name, GROUPS.values(), absent))
    cells = np.sum([two_by_two(each) for each in mean_over or range(6)], axis=0)
    for name in ("iou", "dice", "precision", "recall"):
        assert getattr(scores, f"micro_{name}") == pytest.approx(textbook(name, cells))
    counts = {"skip": (5, 2), "zero": (6, 3), "one": (6, 3), "skip-empty-truth": (4, 1)}[absent]
    assert scores.classes_in_mean == counts[mean_over is not None]
    usual = Scores.from_matrix(MATRIX)
    for name in ("iou", "pixel_accuracy", "fw_iou", "kappa", "mcc"):
        assert_allclose(np.asarray(getattr(scores, name)), getattr(usual, name))


@pytest.mark.parametrize(("by", "axis"), [("row", 1), ("column", 0), ("total", None)])
def test_normalized(library, by, axis):
    with np.errstate(invalid="ignore"):
        expected = MATRIX / MATRIX.sum(axis, keepdims=True)
    assert_allclose(np.asarray(Scores.from_matrix(library(MATRIX)).normalized(by)), expected)


def test_missed_pixels_count_in_rows_and_the_total_only():
    scores = segscore.score(truth=[0, 0, 0, 1], pred=[0, 9, 9, 0], classes=2, ignore=9)
    assert_allclose(scores.normalized("row"), [[1 / 3, 0], [1, 0]])
    assert_allclose(scores.normalized("column"), [[0.5, np.nan], [0.5, np.nan]])
    assert_allclose(scores.normalized("total"), [[0.25, 0], [0.25, 0]])


def test_every_library_prints_and_converts_alike(library):
    labels = Labels(6, ignore=2, groups=GROUPS)
    theirs, ours = (Scores.from_matrix(each, classes=labels) for each in (library(MATRIX), MATRIX))
    assert str(theirs) == str(ours)
    assert theirs.to_dict()["matrix"] == (MATRIX * (np.arange(6) != 2)[:, None]).tolist()


def test_products_of_large_counts_do_not_overflow(library):
    scores = Scores.from_matrix(library([[4 * 10**9, 10**9], [10**9, 4 * 10**9]]))
    assert (scores.pixel_accuracy, scores.kappa, scores.mcc) == pytest.approx((0.8, 0.6, 0.6), rel=1e-15)


def test_kappa_keeps_its_digits_when_one_class_dominates():
    (tn, fp), (fn, tp) = matrix = [[10**15, 3], [2, 7]]
    exact = Fraction(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
    assert Scores.from_matrix(matrix).kappa == pytest.approx(float(exact), rel=1e-14)


def test_zero_over_zero_is_nan():
    scores = Scores.from_matrix([[5, 0], [0, 0]])
    assert np.isnan([scores.kappa, scores.mcc, scores.specificity[0], scores.iou[1]]).all()
    assert math.isnan(Scores.from_matrix([[0.1, 0, 0], [0.2, 0, 0], [0.3, 0, 0]]).mcc)


@pytest.mark.parametrize("classes", [199, 200, 700])
@pytest.mark.parametrize("scale", [1, 0.5])
def test_margins_in_strips(classes, scale):
    table = np.random.default_rng(0).integers(2**40, size=(classes, classes + 1)) * scale
    matrix, missed = table[:, :-1], table[:, -1]
    np.testing.assert_equal(margins(matrix, missed), (np.diag(matrix), table.sum(1), matrix.sum(0)))


def test_leading_axes_pass_through(library):
    stack = np.stack([MATRIX, MATRIX.T, MATRIX[::-1]])
    counts = Counts.of(*margins(library(stack), library(np.zeros((3, 6), int))))
    for name in OF_MATRIX:
        expected = [getattr(Scores.from_matrix(each, absent="zero"), name) for each in stack]
        assert_allclose(np.asarray(means.value_of(OF_MATRIX[name], counts, "zero")), expected)


@pytest.mark.parametrize("absent", POLICIES)
def test_nothing_is_read_back_from_the_device(absent):
    """Tensors on torch's meta device have no values, so each `float(x)` and `if x:` raises."""
    torch = need("torch")
    matrix, missed, rows = (torch.empty(s, dtype=torch.int64, device="meta") for s in ((6, 6), 6, (9, 22)))
    with pytest.raises(RuntimeError, match="meta"):
        float(missed[0])
    labels, chosen = Labels(6, groups=GROUPS), means.selection({1, 2}, missed)
    counts = Counts.of(*margins(matrix, missed))
    samples = SampleScores(Samples(labels, list(range(18)), [{COUNTS: rows}] * 2), absent, [1, 2])
    results = [
        *(means.value_of(OF_MATRIX[name], counts, absent, chosen) for name in OF_MATRIX),
        *(normalized(matrix, missed, by) for by in ("row", "column", "total")),
        *(formulas.fbeta(counts, 2), means.mean_of_lowest(counts.hits, 50)),
        *(samples.iou, samples.groups.dice, samples.per_sample(), samples.groups.per_class()),
    ]
    assert {(each.device.type, each.dtype) for each in results} == {("meta", torch.float64)}
    assert group_hits(matrix, GROUPS).is_meta
    assert hints._is_shifted(matrix, counts, 1).is_meta


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weighted", [False, True])
def test_scikit_learn_agrees(library, seed, weighted):
    sk = need("sklearn.metrics")
    truth, pred = (each.ravel() for each in random_masks(seed, samples=3, classes=7))
    weights = np.random.default_rng(seed).random(truth.size) if weighted else None
    matrix = segscore.score(truth=truth, pred=pred, weights=weights, classes=8).matrix
    skip, zero, some = (
        Scores.from_matrix(library(matrix), **options)
        for options in ({}, {"absent": "zero"}, {"mean_over": [1, 2, 5]})
    )

    def theirs(name, **options):
        with warnings.catch_warnings(action="ignore"):
            return getattr(sk, f"{name}_score")(truth, pred, sample_weight=weights, **options)

    each = {"labels": range(8), "average": None, "zero_division": np.nan}
    pairs = [
        (skip.pixel_accuracy, theirs("accuracy")),
        (skip.mean_accuracy, theirs("balanced_accuracy")),
        (skip.kappa, theirs("cohen_kappa")),
        (skip.mcc, sk.matthews_corrcoef(truth, pred, sample_weight=weights)),
        (skip.miou, theirs("jaccard", average="macro")),
        (zero.miou, theirs("jaccard", average="macro", labels=range(8))),
        (skip.fw_iou, theirs("jaccard", average="weighted")),
        (skip.mean_dice, theirs("f1", average="macro")),
        (skip.mean_fbeta(2), theirs("fbeta", beta=2, average="macro")),
        (skip.mean_precision, theirs("precision", average="macro", zero_division=np.nan)),
        (skip.dice, theirs("f1", **each)),
        (skip.fbeta(0.5), theirs("fbeta", beta=0.5, **each)),
        (skip.precision, theirs("precision", **each)),
        (skip.recall, theirs("recall", **each)),
        (some.micro_iou, theirs("jaccard", labels=[1, 2, 5], average="micro")),
        (some.micro_dice, theirs("f1", labels=[1, 2, 5], average="micro")),
    ]
    for ours, expected in pairs:
        assert_allclose(np.asarray(ours), expected, rtol=1e-12)


def test_missed_pixels_are_one_more_predicted_category():
    sk = need("sklearn.metrics")
    truth, pred = (each.ravel() for each in random_masks(5))
    pred[::7] = 255
    scores = segscore.score(truth=truth, pred=pred, classes=6, ignore=255)
    expected = [f(truth, pred) for f in (sk.accuracy_score, sk.cohen_kappa_score, sk.matthews_corrcoef)]
    assert_allclose([scores.pixel_accuracy, scores.kappa, scores.mcc], expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_torchmetrics_agrees(seed):
    torch, tm = need("torch"), need("torchmetrics.functional.classification")
    truth, pred = map(torch.from_numpy, random_masks(seed, samples=30))
    truth[:, 0] = 255
    scores = segscore.score(truth=truth, pred=pred, classes=7, ignore=255)

    def theirs(name, **options):
        return getattr(tm, f"multiclass_{name}")(pred, truth, num_classes=7, ignore_index=255, **options)

    pairs = [
        (scores.matrix, theirs("confusion_matrix")),
        (scores.normalized("total"), theirs("confusion_matrix", normalize="all")),
        (scores.miou, theirs("jaccard_index")),
        (scores.fw_iou, theirs("jaccard_index", average="weighted")),
        (scores.micro_iou, theirs("jaccard_index", average="micro")),
        (scores.mean_dice, theirs("f1_score")),
        (scores.mean_accuracy, theirs("accuracy")),
        (scores.pixel_accuracy, theirs("accuracy", average="micro")),
        (scores.specificity, theirs("specificity", average=None)),
        (scores.fbeta(2)[:6], theirs("fbeta_score", beta=2.0, average=None)[:6]),
        (scores.kappa, theirs("cohen_kappa")),
        (scores.mcc, theirs("matthews_corrcoef")),
    ]
    for ours, expected in pairs:
        assert type(ours) in (float, torch.Tensor)
        assert_allclose(np.asarray(ours), expected.numpy(), rtol=1e-5)


def test_the_two_by_two_rates_agree_with_scikit_learn():
    metrics, (truth, pred) = need("sklearn.metrics"), random_masks(3)
    scores = segscore.score(truth=truth, pred=pred, classes=6)
    for k in range(6):
        inside, predicted = (truth == k).ravel(), (pred == k).ravel()
        assert scores.npv[k] == pytest.approx(metrics.precision_score(~inside, ~predicted))
        assert scores.fpr[k] == pytest.approx(metrics.roc_curve(inside, predicted)[0][1])
        assert scores.balanced_accuracy[k] == pytest.approx(
            metrics.balanced_accuracy_score(inside, predicted)
        )
