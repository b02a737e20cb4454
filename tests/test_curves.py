"""`Curves`, against scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segscore
from segscore import Curves
from segscore.backends.score_bins import SCORE_BINS, upper_edges
from segscore.storage.accumulator import state_of
from segscore.support.ranks import summed
from tests.helpers.needs import need

NAMES = "auroc", "average_precision", "fpr95", "best_dice"


def by_sklearn(truth, scores):
    metrics, truth, scores = need("sklearn.metrics"), truth.ravel(), scores.ravel().astype(np.float64)
    fpr, recall, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    hits, false = recall * truth.sum(), fpr * (truth == 0).sum()
    dice = (2 * hits / (hits + false + truth.sum())).max()
    return (
        metrics.roc_auc_score(truth, scores),
        metrics.average_precision_score(truth, scores),
        fpr[np.argmax(recall >= 0.95)],
        dice,
    )


def values(scores):
    return [getattr(scores, name) for name in NAMES]


def logits_of(size, seed=0):
    rng = np.random.default_rng(seed)
    truth = (rng.random(size) < 0.1).astype(np.uint8)
    return truth, rng.normal(size=size) + 2.0 * truth


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def counted(truth, scores, *arguments, **options):
    curves = Curves(*arguments, **options)
    curves.update(truth=truth, logits=scores)
    return curves


def table(curves):
    return state_of(curves).table.filled_rows()


def dice_above(truth, scores, threshold):
    return segscore.score(truth=truth, logits=scores, threshold=threshold, classes=2).dice[1]


@pytest.mark.parametrize("shift", [0, 98])
def test_the_worked_example(backend, shift):
    logits = np.array([0.1, 0.4, 0.4, 0.6, 0.7, 0.9]) + shift
    scores = backend.update(Curves(), truth=[0, 0, 1, 0, 1, 1], logits=logits).scores()
    assert [*values(scores), scores.auroc_error] == pytest.approx([5 / 6, 13 / 15, 2 / 3, 0.8, 0])
    assert logits[3] <= scores.best_threshold < logits[4]


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "uint16", "int16", "int64", "float16", "bfloat16"]
)
def test_scores_of_up_to_16_bits_are_exact(kernels, dtype):
    truth, logits = logits_of(20_000)
    if "float" in dtype:
        scores = np.where(
            np.arange(len(truth)) % 2, sigmoid(4 * logits), np.exp(3 * logits - 8) * np.sign(logits)
        )
        scores = scores.astype(need("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)
    else:
        low, high = (
            (0, 1)
            if dtype == "bool"
            else (-(2**15), 2**16 - 1)
            if dtype == "int64"
            else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        scores = np.rint(sigmoid(2 * logits - 2) * (high - low) + low).astype(dtype)
    found = kernels.update(Curves(), truth=truth, logits=scores).scores()
    assert_allclose([*values(found), found.auroc_error], [*by_sklearn(truth, scores), 0], atol=1e-12)
    assert dice_above(truth, scores, found.best_threshold) == pytest.approx(found.best_dice, abs=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda z: z,
        lambda z: 6 * z - 20,
        lambda z: sigmoid(z),
        lambda z: sigmoid(3 * z - 30),
        lambda z: sigmoid(3 * z + 12),
        lambda z: sigmoid(20 * z - 20),
        lambda z: np.round(sigmoid(z), 1),
        lambda z: np.exp(z) * 1e4,
    ],
)
def test_wider_scores_are_close_and_within_their_bound(dtype, shape):
    truth, logits = logits_of(300_000)
    scores = shape(logits).astype(dtype)
    found, exact = counted(truth, scores).scores(), by_sklearn(truth, scores)
    assert_allclose(values(found), exact, atol=2e-4, rtol=0)
    assert abs(found.auroc - exact[0]) <= found.auroc_error + 1e-12 < 1e-3
    assert dice_above(truth, scores, found.best_threshold) == pytest.approx(found.best_dice, abs=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_score_lands_between_the_edges_of_its_bin(kernels, dtype):
    rng, edges = np.random.default_rng(0), upper_edges(np.arange(SCORE_BINS))
    ends = [0, 2.0**-24, 0.5, 1 - 2.0**-24, 1, 2048, 65536, np.inf]
    on_edges = np.concatenate([rng.choice(edges, 3000), ends, np.negative(ends)]).astype(dtype)
    scores = np.concatenate(
        [on_edges, *(np.nextafter(on_edges, np.array(way, dtype)) for way in (-np.inf, np.inf))]
    )
    size = abs(scores.astype(np.float64))
    scores = scores[(size == 0) | (size > 2e-38) | (dtype == "float32")]  # Smaller float64 share one bin.
    rows, counts = table(kernels.update(Curves(), truth=np.zeros(len(scores), bool), logits=scores))
    assert_array_equal(
        np.unique(upper_edges(rows.repeat(counts[:, 0])), return_counts=True),
        np.unique(edges[np.searchsorted(edges, scores)], return_counts=True),
    )


def test_any_split_order_width_and_back_end_gives_the_same_counts(kernels, tmp_path):
    truth, logits = logits_of(30_000)
    scores, order = (
        np.where(truth, sigmoid(logits), logits).astype(np.float32),
        np.random.default_rng(1).permutation(30_000),
    )
    parts = [
        kernels.update(Curves(), truth=truth[part], logits=scores[part].astype(dtype))
        for part, dtype in zip(np.split(order, [7, 9000]), "fdf", strict=True)
    ]
    (parts[0] + parts[1]).save(tmp_path / "run")
    total = segscore.load(tmp_path / "run") + pickle.loads(pickle.dumps(parts[2]))
    np.testing.assert_equal(table(total), table(counted(truth, scores)))
    assert summed(lambda: total, lambda message: [message] * 2).scores().support == 2 * truth.sum()
    assert pickle.loads(pickle.dumps(total.scores())).to_dict() == total.scores().to_dict()


def test_threads_lists_and_dask_give_the_same_counts():
    truth, logits = logits_of((2, 600, 700))
    segscore.set_num_threads(1)
    one = table(counted(truth, logits))
    segscore.set_num_threads(3)
    np.testing.assert_equal(table(counted(truth, logits)), one)
    np.testing.assert_equal(table(counted(need("dask.array").from_array(truth, 400), logits)), one)
    pieces = [[each[0], each[1, :100], each[1, 100:]] for each in (truth, logits)]
    np.testing.assert_equal(table(counted(*pieces)), one)


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("multilabel", [False, True])
def test_each_class_against_the_rest(kernels, axis, multilabel):
    rng = np.random.default_rng(0)
    labels, kept = rng.choice([0, 1, 2, 255], (2, 30, 40)), rng.random((2, 30, 40)) < 0.8
    masks = labels[:, None] == np.arange(4)[:, None, None]
    logits = (rng.normal(size=masks.shape) + masks).astype(np.float16)
    truth = np.moveaxis(np.where(labels[:, None] == 255, 255, masks), 1, axis) if multilabel else labels
    curves = Curves(list("abcd"), ignore=255, multilabel=multilabel)
    scores = kernels.update(
        curves, truth=truth, logits=np.moveaxis(logits, 1, axis).copy(), axis=axis, weights=kept
    ).scores()
    scored = kept & (labels != 255)
    exact = np.array([by_sklearn(masks[:, k][scored], logits[:, k][scored]) for k in range(3)])
    assert_allclose(np.transpose(values(scores)), [*exact, [np.nan] * 4])
    assert (scores.mean_auroc, curves.scores(["b"]).mean_fpr95) == pytest.approx(
        (exact[:, 0].mean(), exact[1, 2])
    )
    assert f"{scores.mean_average_precision:.4f}" in str(scores).splitlines()[-3]


def test_the_curves_and_their_plots():
    truth, logits = logits_of(5000)
    metrics, scores = need("sklearn.metrics"), logits.astype(np.float16)
    found = counted(truth, scores).scores()
    fpr, recall, thresholds = found.roc()
    assert_allclose([fpr, recall], metrics.roc_curve(truth, scores, drop_intermediate=False)[:2])
    assert_allclose(recall, [(scores[truth == 1] > each).mean() for each in thresholds])
    assert_allclose(
        found.precision_recall()[:2], np.array(metrics.precision_recall_curve(truth, scores)[:2])[:, -2::-1]
    )
    ax = need("matplotlib.figure").Figure().subplots()
    found.plot(ax=ax)
    assert metrics.auc(*ax.lines[0].get_data()) == pytest.approx(found.auroc, abs=1e-3)


def test_scores_that_cannot_be_ranked_are_refused():
    truth, logits = logits_of(10_000)
    with pytest.raises(
        segscore.InputError, match=r"too crowded near 1000\S* to be ranked: AUROC could be wrong by 0\.\d"
    ):
        counted(truth, 1000 + logits / 100).scores()


@pytest.mark.parametrize(
    ("truth", "score", "message"), [(1, np.nan, "NaN"), (2, 0.5, "truth holds the value 2")]
)
def test_bad_values(kernels, truth, score, message):
    curves = kernels.update(Curves(ignore=255), truth=[0, 1, 255], logits=[0.1, 0.2, np.nan])
    with pytest.raises(ValueError, match=message):
        kernels.update(curves, truth=[0, truth], logits=[0.3, score]).scores()
    if kernels.kind == "cpu":
        assert curves.scores().auroc == 1


def test_mistakes():
    for make, message in (
        (lambda: Curves().scores(), "no pixel was scored"),
        (lambda: Curves(257), "limited to 256"),
        (lambda: counted(np.zeros((2, 5)), np.zeros((2, 3, 5))), r"use Curves\(classes\)"),
        (lambda: counted(np.zeros((2, 3, 5)), np.zeros((2, 3, 5)), 3), "multilabel=True"),
        (lambda: Curves() + segscore.MultiLabel(["foreground"]), "cannot be added"),
        (lambda: segscore.compare(*[counted([0, 1], [0, 1])] * 2), "keep no counts per class or sample"),
        (lambda: segscore.ConfusionMatrix(2).interval("auroc"), "a score of Curves"),
    ):
        with pytest.raises(ValueError, match=message):
            make()
    with pytest.raises(TypeError, match="weights must be bools"):
        Curves().update(truth=[0], logits=[0], weights=[0.5])
