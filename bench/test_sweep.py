"""Every feature and interface beside the plain way, on inputs that nothing was tuned to.

Nothing may be slower than the plain way, with 25 microseconds allowed for a call, and above a megapixel
everything must be twice as fast.
"""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

import segscore
from bench.rivals import agree, recipe
from bench.workloads import logits as make_logits
from bench.workloads import masks, updater
from segscore.backends.cpu import run
from segscore.compat import StreamSegMetrics, keras, paddleseg

SHAPES = {"100 px": (1, 10, 10), "20 kpx": (3, 83, 81), "1.7 Mpx": (3, 717, 771)}
KINDS = ["scenes", "noise"]
shapes = pytest.mark.parametrize("size", SHAPES)
kinds = pytest.mark.parametrize("kind", KINDS)


def pair(kind, size, classes=21):
    images, *shape = SHAPES[size]
    return masks(kind, classes, images, tuple(shape))


@pytest.fixture
def sweep(race):
    def compare(name, pixels, ours, expected, plain, check=agree):
        result = race(name, ours, {"plain": plain}, expected=expected, agree=check, rounds=5)
        allowed = result.rivals["plain"] / (result.rivals["plain"] + 25e-6)
        result.targets["plain"] = 2 if pixels > 1e6 else allowed
        return result

    return compare


@pytest.fixture
def labels(sweep):
    def compare(name, truth, pred, classes=21, weights=None):
        ours, once = updater(classes, truth=truth, pred=pred, weights=weights)
        full = None if weights is None else np.broadcast_to(weights, truth.shape)
        return sweep(name, truth.size, ours, once, lambda: recipe(truth, pred, classes, full))

    return compare


@shapes
@kinds
@pytest.mark.parametrize("classes", [2, 5, 64, 254, 255, 1000, 2048, 4096])
def test_classes(labels, classes, kind, size):
    labels(f"{classes} classes, {kind}, {size}", *pair(kind, size, classes), classes)


@shapes
@kinds
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", ">i2", ">f8"])
def test_dtypes(labels, dtype, kind, size):
    classes = 2 if dtype == "?" else 21
    truth, pred = pair(kind, size, classes)
    labels(f"{np.dtype(dtype)}, {kind}, {size}", (truth % 255).astype(dtype), pred.astype(dtype), classes)


LAYOUTS = {
    "Fortran order": lambda t, p: (np.asfortranarray(t), np.asfortranarray(p)),
    "one side in Fortran order": lambda t, p: (t, np.asfortranarray(p)),
    "one side transposed": lambda t, p: (t, p.mT.copy().mT),
    "crop": lambda t, p: (t[:, 1:-1, 2:-1], p[:, 1:-1, 2:-1]),
    "rows of 3": lambda t, p: [np.repeat(each[..., None], 4, -1)[..., :3] for each in (t, p)],
    "step 2": lambda t, p: [np.repeat(each, 2, -1)[..., ::2] for each in (t, p)],
    "flip": lambda t, p: (t[..., ::-1], p[..., ::-1]),
    "one side flipped": lambda t, p: (t, p[..., ::-1].copy()[..., ::-1]),
}


@shapes
@kinds
@pytest.mark.parametrize("dtype", ["uint8", "int64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(labels, layout, dtype, kind, size):
    labels(
        f"{layout}, {dtype}, {kind}, {size}",
        *LAYOUTS[layout](*(each.astype(dtype) for each in pair(kind, size))),
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("length", [1, 2, 4, 8, 16, 64])
def test_run_lengths(labels, length, weighted):
    rng, size = np.random.default_rng(0), 3_000_017
    truth, pred = rng.integers(21, size=(2, size), dtype=np.uint8)[
        :, np.cumsum(rng.random(size) < 1 / length) - 1
    ].copy()
    labels(
        f"runs of {length}{', weighted' * weighted}, 3 Mpx",
        truth,
        pred,
        weights=rng.random(size) if weighted else None,
    )


@shapes
@kinds
@pytest.mark.parametrize("classes", [2, 21, 1000])
@pytest.mark.parametrize("weights", ["bool", "uint8", "float32", "float64", "per image", "scalar"])
def test_weights(labels, weights, classes, kind, size):
    truth, pred = pair(kind, size, classes)
    shape = {"per image": (len(truth), 1, 1), "scalar": ()}.get(weights, truth.shape)
    amounts = np.random.default_rng(0).uniform(0.2, 3, shape)
    if shape == truth.shape:
        amounts = amounts > 1 if weights == "bool" else amounts.astype(weights)
    labels(f"{weights} weights, {classes} classes, {kind}, {size}", truth, pred, classes, amounts)


@shapes
@kinds
@pytest.mark.parametrize(("dtype", "spacing"), [("uint8", 7), ("int64", 7), ("uint16", 1000)])
def test_maps(sweep, dtype, spacing, kind, size):
    truth, pred = ((each % 21).astype(dtype) * spacing for each in pair(kind, size))
    mapping = {k * spacing: 20 - k for k in range(21)}
    table = np.zeros(21 * spacing, np.uint8)
    table[list(mapping)] = list(mapping.values())
    ours, once = updater(segscore.Labels(21, truth_map=mapping, pred_map=mapping), truth=truth, pred=pred)
    name = f"maps of {dtype} codes {spacing} apart, {kind}, {size}"
    sweep(name, truth.size, ours, once, lambda: recipe(table[truth], table[pred], 21))


@kinds
@pytest.mark.parametrize("classes", [21, 1000])
@pytest.mark.parametrize(("images", "side"), [(1, 10), (4000, 20), (40, 200), (2, 1000)])
def test_ids(sweep, images, side, classes, kind):
    truth, pred = masks(kind, classes, images, (side, side))
    counts, starts = (
        segscore.ConfusionMatrix(classes, ignore=truth.max() if truth.max() >= classes else ()),
        itertools.count(0, images),
    )

    def ours():
        first = next(starts)
        counts.update(truth=truth, pred=pred, ids=range(first, first + images))

    def plain():
        kept = truth < classes
        t, p = (np.nonzero(kept)[0] * classes + each[kept] for each in (truth, pred))
        rows = [np.bincount(each, minlength=images * classes) for each in (t[t == p], t, p)]
        return recipe(truth, pred, classes), rows

    def check(matrix, theirs):
        return agree(matrix, theirs[0] * (next(starts) // images))

    sweep(
        f"ids, {images} of {side}x{side}, {classes} classes, {kind}",
        truth.size,
        ours,
        lambda: counts.matrix,
        plain,
        check,
    )


@shapes
@pytest.mark.parametrize(
    "case", ["3 last", "7 last", "21 first", "21 cropped", "threshold", "one-hot", "nearest"]
)
def test_scores_as_input(sweep, case, size):
    classes = {"3 last": 3, "7 last": 7, "threshold": 2}.get(case, 21)
    truth, pred = pair("scenes", size, classes)
    scores, kept = make_logits("smooth", pred, classes), truth % 255 % classes
    last, one_hot = np.moveaxis(scores, 1, -1).copy(), np.eye(classes, dtype=np.uint8)[kept]
    small, (ys, xs) = pred[:, ::2, ::2].copy(), (np.arange(n) for n in truth.shape[1:])
    arguments, plain = {
        "21 first": ({"logits": scores}, lambda: (truth, scores.argmax(1))),
        "21 cropped": (
            {"truth": truth[..., 1:], "logits": scores[..., 1:]},
            lambda: (truth[..., 1:], scores[..., 1:].argmax(1)),
        ),
        "threshold": ({"logits": scores[:, 1], "threshold": 2}, lambda: (truth, scores[:, 1] > 2)),
        "one-hot": (
            {"truth": one_hot, "pred": pred, "one_hot_truth": True, "axis": -1},
            lambda: (one_hot.argmax(-1), pred),
        ),
        "nearest": (
            {"pred": small, "resize": "nearest", "input_size": [2 * n for n in small.shape[1:]]},
            lambda: (truth, small[:, ys // 2][..., xs // 2]),
        ),
    }.get(case, ({"logits": last, "axis": -1}, lambda: (truth, last.argmax(-1))))
    ours, once = updater(classes, **{"truth": truth, **arguments})
    sweep(f"{case}, {size}", truth.size, ours, once, lambda: recipe(*plain(), classes))


def plain_miou(matrix):
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    return (matrix.diagonal()[union > 0] / union[union > 0]).mean()


@shapes
@kinds
@pytest.mark.parametrize("interface", ["score", "stream", "keras", "paddleseg", "torch", "jax", "lists"])
def test_interfaces(sweep, interface, kind, size):
    truth, pred = pair(kind, size)
    name = f"{interface}, {kind}, {size}"
    if interface == "score":

        def miou():
            return segscore.score(truth=truth, pred=pred, classes=21, ignore=255).miou

        sweep(name, truth.size, miou, None, lambda: plain_miou(recipe(truth, pred, 21)), math.isclose)
    elif interface == "paddleseg":

        def areas():
            t, p = truth[truth != 255], pred[truth != 255]
            return [np.bincount(each, minlength=21) for each in (t[t == p], p, t)]

        sweep(name, truth.size, lambda: paddleseg.calculate_area(pred, truth, 21), None, areas)
    elif interface in ("stream", "keras"):
        stream, mean_iou = StreamSegMetrics(21), keras.MeanIoU(21, ignore_class=255)
        update = stream.update if interface == "stream" else mean_iou.update_state

        def once():
            stream.reset(), mean_iou.reset_state(), update(truth, pred)
            return stream.confusion_matrix + mean_iou.total_cm

        sweep(name, truth.size, lambda: update(truth, pred), once, lambda: recipe(truth, pred, 21))
    else:
        convert = (
            np.ndarray.tolist
            if interface == "lists"
            else pytest.importorskip(interface.replace("jax", "jax.numpy")).asarray
        )
        t, p = convert(truth), convert(pred)
        ours, once = updater(21, truth=t, pred=p)
        # Turning lists into arrays is all of the time on both sides, so neither can be twice as fast.
        sweep(
            name,
            truth.size * (interface != "lists"),
            ours,
            once,
            lambda: recipe(np.asarray(t), np.asarray(p), 21),
        )


@pytest.mark.parametrize("pixels", [1000, 100_000])
def test_a_new_shape_at_every_call(sweep, pixels):
    """Point clouds: each scan has its own length, so no plan is used twice."""
    truth, pred = (each.ravel() for each in masks("noise", 21, 1, (1, pixels + 3000)))
    counts, lengths = segscore.ConfusionMatrix(21), itertools.cycle(range(pixels, pixels + 3000))

    def ours():
        n = next(lengths)
        counts.update(truth=truth[:n], pred=pred[:n])

    def plain():
        return recipe(truth[: pixels + 1500], pred[: pixels + 1500], 21)

    once = updater(21, truth=truth[: pixels + 1500], pred=pred[: pixels + 1500])[1]
    sweep(f"a new length near {pixels + 1500:,} at every call", pixels, ours, once, plain)


@pytest.mark.parametrize("kind", KINDS)
def test_ten_times_the_size(race, note, kind):
    """From 214 Mpx to 2^31."""
    truth, pred = (np.tile(each.ravel(), 128) for each in masks(kind, 21, 8))
    sizes = {"whole": slice(None), "tenth": slice(truth.size // 10)}
    (whole, once), (tenth, _) = (updater(21, truth=truth[part], pred=pred[part]) for part in sizes.values())
    assert agree(once(), 128 * recipe(*masks(kind, 21, 8), 21))
    result = race(f"{kind}, 2^31 px", whole, {"a tenth of them": tenth}, rounds=7)
    note(f"{kind}, time at ten times the size", 1 / result.ratio("a tenth of them"), "times", at_most=11)
    peaks = []
    for function in (tenth, whole):
        run._idle.clear()
        tracemalloc.start()
        function()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    note(f"{kind}, extra memory at 2^31 px", peaks[1] / 1e6, "MB", at_most=min(16, 1.01 * peaks[0] / 1e6))
