"""`MultiLabel`, against NumPy and against a `ConfusionMatrix` for each channel."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segscore
from segscore import ConfusionMatrix, Labels, MultiLabel
from segscore.measures import Boundary, Lesions, Objects, Panoptic, Surface, Volume
from tests.helpers.backends import host
from tests.helpers.needs import need


def masks(shape=(3, 4, 20, 30), seed=0, void=0.1, block=1):
    """A truth with some 255, and logits that mostly agree with it."""
    rng, coarse = np.random.default_rng(seed), (*shape[:-1], shape[-1] // block)
    truth = rng.random(coarse) < 0.3
    logits = (rng.normal(size=coarse) + 2 * truth - 1).astype(np.float32)
    truth = np.where(rng.random(coarse) < void, 255, truth).astype(np.uint8)
    return truth.repeat(block, -1), logits.repeat(block, -1)


def by_numpy(truth, pred, weights=1, axis=1):
    """(channels, 2, 2). Any other truth is dropped."""
    others = tuple(k for k in range(truth.ndim) if k != axis % truth.ndim)
    cells = [[(((truth == t) & (pred == p)) * weights).sum(others) for p in (0, 1)] for t in (0, 1)]
    return np.moveaxis(cells, -1, 0)


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def test_every_back_end(backend):
    truth, logits = masks()
    counts = backend.update(
        MultiLabel(4, ignore=255), truth=truth, logits=logits, threshold=0.25, ids=list("abc")
    )
    backend.update(counts, truth=truth, pred=logits > 0.25, ids=list("def"))
    matrix = by_numpy(truth, logits > 0.25)
    assert_array_equal(host(counts.matrix), 2 * matrix)
    (tn, fp), (fn, tp) = np.moveaxis(matrix, 0, -1)
    scores = counts.scores()
    assert_allclose(host(scores.specificity), tn / (tn + fp))
    assert type(scores.dice) is type(counts.matrix)
    assert (scores.miou, scores.micro_dice) == pytest.approx(
        (np.mean(tp / (tp + fp + fn)), 2 * tp.sum() / (2 * tp + fp + fn).sum())
    )
    (tn, fp), (fn, tp) = np.moveaxis(by_numpy(truth[1:2], logits[1:2] > 0.25), 0, -1)
    assert_allclose(host(counts.sample_scores().npv)[4], tn / (tn + fn))


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("layout", ["first", "last", "mixed", "reversed"])
@pytest.mark.parametrize("weights", [None, "mask", "per channel", "shared", "scalar"])
def test_layouts_and_weights(kernels, layout, weights, ids):
    (truth, logits), rng = masks((2, 3, 21, 35)), np.random.default_rng(1)
    given = {
        None: None,
        "mask": rng.random(truth.shape) < 0.5,
        "per channel": rng.random((1, 3, 1, 1)),
        "shared": rng.integers(3, size=(2, 21, 35)),
        "scalar": 2,
    }[weights]
    factor = 1 if given is None else given[:, None] if weights == "shared" else given
    arranged = {
        "first": (truth, logits),
        "last": (channels_last(truth), channels_last(logits)),
        "mixed": (truth.astype(np.int64), channels_last(logits)),
        "reversed": (truth[:, ::-1].copy()[:, ::-1], channels_last(logits[:, ::-1])[:, ::-1]),
    }[layout]
    counts = MultiLabel(3, ignore=255)
    kernels.update(
        counts,
        truth=arranged[0],
        logits=arranged[1],
        threshold=0,
        weights=given,
        ids=["a", "b"] if ids else None,
    )
    assert_allclose(host(counts.matrix), by_numpy(truth, logits > 0, factor))
    if ids:
        assert_allclose(host(counts.sample_scores().support), ((truth == 1) * factor).sum((2, 3)))


@pytest.mark.parametrize(
    "shape", [(2, 1, 700, 900), (3, 2, 500, 600), (2, 7, 300, 400), (2, 100, 90, 100), (2, 600, 9, 50)]
)
@pytest.mark.parametrize(("void", "block"), [(0, 1), (0.1, 1), (0.1, 50)])
def test_large_inputs_on_several_threads(shape, void, block):
    segscore.set_num_threads(3)
    truth, logits = masks(shape, void=void, block=block)
    for arrange in (np.asarray, channels_last):
        for ids in (None, range(shape[0])):
            counts = MultiLabel(shape[1], ignore=255)
            counts.update(truth=arrange(truth), logits=arrange(logits), threshold=0, ids=ids)
            assert_array_equal(counts.matrix, by_numpy(truth, logits > 0))
        assert_array_equal(counts.sample_scores().support, (truth == 1).sum((2, 3)))


def test_a_predicted_void_value_is_not_the_class(kernels):
    truth, pred = masks((900, 3), 0)[0], masks((900, 3), 1)[0]
    counts = kernels.update(MultiLabel(3, ignore=255), truth=truth, pred=pred)
    assert_array_equal(host(counts.matrix), by_numpy(truth, pred == 1))


def test_each_channel_has_its_own_threshold_and_ignored_values(kernels):
    truth, logits = masks((2, 3, 20, 30))
    truth[:, 1][truth[:, 1] == 255], truth[:, 2][truth[:, 2] == 255] = 2, 0
    counts, pred = (
        MultiLabel(list("abc"), ignore={"a": 255, 1: [2, 3]}),
        logits > np.reshape([0, 0.5, -1], (3, 1, 1)),
    )
    kernels.update(counts, truth=truth, logits=logits, threshold={"c": -1, "a": 0, "b": 0.5}, ids=["x", "y"])
    kernels.update(
        counts,
        truth=np.moveaxis(truth, 1, -1),
        logits=np.moveaxis(logits, 1, -1),
        threshold=(0, 0.5, -1),
        axis=-1,
        ids=[1, 2],
    )
    assert_array_equal(host(counts.matrix), 2 * by_numpy(truth, pred))
    assert_allclose(
        host(counts.sample_scores().fpr)[:2], (pred & (truth == 0)).sum((2, 3)) / (truth == 0).sum((2, 3))
    )
    truth[0, 2, 0, 0] = 255
    kernels.refuses(counts, "255", truth=truth, pred=pred)


@pytest.mark.parametrize(
    ("mode", "shape"),
    [("bilinear", (2, 3, 6, 8)), ("trilinear", (2, 3, 4, 6, 8)), ("nearest", (2, 3, 4, 6, 8))],
)
def test_resizing(kernels, mode, shape):
    torch, logits = need("torch"), masks(shape)[1]
    large = torch.nn.functional.interpolate(torch.from_numpy(logits), scale_factor=2, mode=mode).numpy()
    truth = masks(large.shape, void=0)[0]
    counts = kernels.update(MultiLabel(3), truth=truth, logits=logits, threshold=0, resize=mode)
    assert_array_equal(host(counts.matrix), by_numpy(truth, large > 0))


@pytest.mark.parametrize("arrange", [np.asarray, channels_last])
def test_bad_values_change_nothing(kernels, arrange):
    truth, logits = masks(void=0)
    counts = kernels.update(MultiLabel(4), truth=truth, pred=truth)
    kernels.refuses(
        counts,
        "truth holds the value 2",
        truth=arrange(truth * np.uint8([[[1]], [[1]], [[1]], [[2]]])),
        pred=arrange(truth),
    )
    logits[1, 2, 3, 4] = np.nan
    kernels.refuses(counts, "NaN", truth=arrange(truth), logits=arrange(logits), threshold=0)


def test_measures_and_resampling_equal_those_of_each_channel_alone(kernels):
    truth, logits = masks((6, 3, 20, 30), block=5, void=0.02)
    measures = [Volume(), Boundary(), Objects(components=True), Lesions(1, 0)]
    counts = MultiLabel(list("abc"), ignore=255, measures=[*measures, Surface({"a": 1, "b": 2, "c": 3})])
    kernels.update(counts, truth=truth, logits=logits, threshold=0, ids=range(6), spacing=(1, 2))
    counts = counts.to_host()
    for k in range(3):
        alone = ConfusionMatrix(Labels(2, 255, mean_over=[1]), measures=[*measures, Surface(k + 1)])
        alone.update(truth=truth[:, k], pred=logits[:, k] > 0, ids=range(6), spacing=(1, 2))
        for name in ("dice", "hd95", "nsd", "truth_volume", "boundary_iou", "pq", "lesion_dice"):
            assert_allclose(
                getattr(counts.sample_scores(), name)[:, k], getattr(alone.sample_scores(), name)[:, 1]
            )
        for name in ("miou", "mean_specificity", "mean_pq", "sample_mean_hd95"):
            assert counts.interval(name, mean_over=[k], method="percentile") == pytest.approx(
                alone.interval(name, method="percentile")
            )
        for name in ("dice", "fpr"):
            assert np.array(counts.interval(name))[:, k] == pytest.approx(
                np.array(alone.interval(name))[:, 1], abs=0.02
            )


def test_adding_saving_comparing_and_reporting(tmp_path):
    truth, logits = masks((12, 4, 20, 30))
    runs = [
        MultiLabel(Labels(4, mean_over=[1, 2]), ignore={0: 255, 1: 255, 2: 255, 3: [9, 255]})
        for _ in range(3)
    ]
    for run, part, cut in zip(runs, (slice(5), slice(5, 12), slice(12)), (0, 0, 2), strict=True):
        run.update(truth=truth[part], logits=logits[part], threshold=cut, ids=range(12)[part])
    (runs[0] + runs[1]).save(tmp_path / "run")
    whole = pickle.loads(pickle.dumps(segscore.load(tmp_path / "run")))
    assert type(whole) is MultiLabel
    assert_array_equal(whole.matrix, by_numpy(truth, logits > 0))
    scores = pickle.loads(pickle.dumps(whole.scores()))
    assert scores.mean_dice == pytest.approx(scores.dice[1:3].mean())
    assert whole.scores_by(lambda _: "all")["all"].specificity == pytest.approx(scores.specificity)
    change = segscore.compare(whole, runs[2], "mean_dice")
    assert (change.a, change.significant) == (pytest.approx(scores.mean_dice), True)
    assert f"{scores.miou:.4f}" in str(segscore.table({"a": whole, "b": runs[2]}))
    assert f"micro Dice  {scores.micro_dice:.4f}" in str(scores)
    assert "kappa" not in {*scores.to_dict(), *str(scores).split()}
    whole.report(tmp_path / "page.html")
    assert f"{scores.mean_dice:.4f}" in (tmp_path / "page.html").read_text("utf-8")
    for overall in (
        lambda: scores.pixel_accuracy,
        lambda: whole.interval("kappa"),
        lambda: segscore.compare(whole, whole, "mcc"),
    ):
        with pytest.raises(ValueError, match="needs one class per pixel"):
            overall()
    for other in (ConfusionMatrix(4), MultiLabel(4)):
        with pytest.raises(ValueError, match=r"counts of MultiLabel .* cannot be added with"):
            whole + other


def test_lists_and_dask_arrays():
    truth, logits = masks((4, 3, 20, 30))
    counts, array = MultiLabel(3, ignore=255, measures=[Volume()]), need("dask.array")
    counts.update(
        truth=[truth[0], truth[1, :, :9]], logits=[logits[0], logits[1, :, :9]], threshold=[0, 0, 1e-30]
    )
    assert_array_equal(counts.sample_scores().truth_volume[1], (truth[1, :, :9] == 1).sum((1, 2)))
    counts = MultiLabel(3, ignore=255)
    counts.update(truth=array.from_array(truth, (2, 1, 7, 30)), logits=logits, threshold=0, ids=range(4))
    assert_array_equal(counts.matrix, by_numpy(truth, logits > 0))
    assert_array_equal(counts.sample_scores().support, (truth == 1).sum((2, 3)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": [0, 1]}, "a number for each of the 4 channels"),
        ({"threshold": {0: 0.5}}, "a number for each of the 4 channels"),
        (
            {"truth": np.zeros((3, 20, 30))},
            r"truth has the shape \(3, 20, 30\), but needs an entry for each of the 4",
        ),
        ({"truth": np.zeros((3, 4, 20, 31))}, r"truth is \(3, 4, 20, 31\) and logits is \(3, 4, 20, 30\)"),
        ({"axis": 0, "ids": [1, 2, 3]}, "axis 0 holds the samples"),
        ({"weights": np.ones((3, 2, 20, 30))}, "weights has the shape"),
    ],
)
def test_mistakes(arguments, message):
    truth, logits = masks(void=0)
    with pytest.raises(ValueError, match=message):
        MultiLabel(4).update(**{"truth": truth, "logits": logits, "threshold": 0, **arguments})


def test_what_channels_cannot_have():
    for arguments, message in (
        ({"classes": segscore.preset("cityscapes", truth="raw")}, "no maps or groups"),
        ({"classes": 3, "ignore": 0}, "cannot be ignored"),
        ({"classes": 3, "measures": Panoptic([1])}, "needs ids"),
    ):
        with pytest.raises(ValueError, match=message):
            MultiLabel(**arguments)
    counts = MultiLabel(Labels(300, ignore=255))
    counts.update(truth=np.ones((1, 300)), pred=np.ones((1, 300)))
    assert counts.scores().classes_in_mean == 300
