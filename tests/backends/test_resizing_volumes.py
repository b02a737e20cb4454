"""Resizing volumes, against torch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segscore
from segscore.backends.sample import nearest_resized
from segscore.measures import Surface
from tests.backends.test_labels_property import dtype_named
from tests.backends.test_logits_property import assert_labels
from tests.helpers.backends import host
from tests.helpers.needs import need
from tests.helpers.strategies import arranged, generators, layouts

Z = np.zeros
sizes = st.tuples(st.integers(1, 9), st.integers(1, 12), st.integers(1, 12) | st.sampled_from([33, 70]))


def examples(kernels):
    return settings(max_examples=40 if kernels.kind == "cpu" else 3)


def by_torch(scores, size, mode="trilinear", **options):
    torch = need("torch")
    exact = torch.from_numpy(scores.astype("float64" if scores.dtype == "float64" else "float32"))
    return torch.nn.functional.interpolate(exact, size, mode=mode, **options).numpy()


def clear_labels(full, margin):
    """The argmax, and -1 where the two best scores are so close that rounding decides."""
    ranked = np.sort(full, axis=1)
    clear = ranked[:, -1] - ranked[:, -2] > margin
    assert clear.mean() > 0.7
    return np.where(clear, full.argmax(1), -1)


@pytest.mark.parametrize(
    ("dtype", "classes", "align_corners"),
    [
        *[("float32", 4, False), ("float32", 2, True), ("float32", 1, False), ("float16", 3, True)],
        *[("bfloat16", 100, False), ("float64", 4, True), ("int16", 3, False)],
    ],
)
def test_trilinear_equals_torch(kernels, dtype, classes, align_corners):
    @examples(kernels)
    @given(generators, sizes, sizes, st.sampled_from([0, 0, 3]), layouts, st.sampled_from([1, -1]))
    def run(rng, source, size, padding, layout, axis):
        logits = (1000 * rng.normal(size=(2, classes, *source))).astype(dtype_named(dtype))
        padded = tuple(length + padding for length in size)
        full = by_torch(logits, padded, align_corners=align_corners)[..., : size[0], : size[1], : size[2]]
        if classes == 1:
            full = np.concatenate([np.full_like(full, 250), full], axis=1)
        elif axis == -1:
            logits = np.moveaxis(logits, 1, -1).copy()
        assert_labels(
            kernels,
            max(classes, 2),
            clear_labels(full, 2e-3 * max(*source, 2)),
            logits=arranged(logits, layout),
            axis=axis if classes > 1 else 1,
            resize="trilinear",
            align_corners=align_corners,
            input_size=padded if padding else None,
            threshold=250 if classes == 1 else None,
        )

    run()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("given_as", ["uint8", "int64", "logits"])
def test_nearest_equals_torch(kernels, mode, given_as):
    @examples(kernels)
    @given(generators, sizes, sizes, st.sampled_from([0, 0, 3]), layouts, layouts)
    def run(rng, source, size, padding, layout, truth_layout):
        logits = rng.normal(size=(2, 19, *source)).astype(np.float32)
        labels, padded = logits.argmax(1), tuple(length + padding for length in size)
        full = by_torch(labels[:, None], padded, mode)[:, 0].astype(int)
        np.testing.assert_array_equal(nearest_resized(labels, full.shape, mode), full)
        side = {"logits": logits} if given_as == "logits" else {"pred": labels.astype(given_as)}
        assert_labels(
            kernels,
            19,
            arranged(full[:, : size[0], : size[1], : size[2]], truth_layout),
            resize=mode,
            input_size=padded if padding else None,
            **{name: arranged(array, layout) for name, array in side.items()},
        )

    run()


@pytest.mark.parametrize("mode", ["trilinear", "nearest"])
@pytest.mark.parametrize(
    ("classes", "source", "size"),
    [
        (3, (21, 40, 33), (43, 77, 65)),  # Tiles end within rows.
        (3, (2, 150, 151), (3, 300, 303)),  # And a plane is larger than a tile.
        (70, (3, 20, 150), (5, 39, 301)),  # Several strips and bands.
        (3, (40, 50, 900), (7, 9, 11)),
        (3, (20_000, 1, 2), (40_001, 2, 1)),
    ],
)
def test_across_tiles_and_threads(mode, classes, source, size):
    logits = np.random.default_rng(0).normal(size=(2, classes, *source)).astype(np.float32)
    wanted = clear_labels(by_torch(logits, size, mode), 2e-6 * max(source))
    segscore.set_num_threads(3)
    scores = segscore.score(classes=classes, ignore=-1, truth=wanted, logits=logits, resize=mode)
    np.testing.assert_array_equal(scores.matrix, np.diag(np.bincount(wanted[wanted >= 0])))


@pytest.mark.parametrize("layout", ["plain", "fortran"])
def test_measures_weights_and_ids_see_the_resized_labels(kernels, layout):
    rng = np.random.default_rng(0)
    logits = rng.integers(-99, 99, (2, 3, 4, 5, 6)).astype(np.float32)  # Doubling these rounds nothing.
    truth, weights = rng.integers(3, size=(2, 2, 8, 10, 12))
    rest = {"truth": truth, "weights": weights > 0, "ids": ["a", "b"], "spacing": (3.0, 1.0, 0.5)}
    ours, plain = (segscore.ConfusionMatrix(3, measures=[Surface(tolerance=1.0)]) for _ in range(2))
    kernels.update(ours, logits=arranged(logits, layout), resize="trilinear", **rest)
    plain.update(pred=by_torch(logits, truth.shape[1:]).argmax(1), **rest)
    for name in ("dice", "hd95", "assd", "nsd"):
        np.testing.assert_allclose(*(host(getattr(each.sample_scores(), name)) for each in (ours, plain)))


def test_infinite_scores_survive_and_nan_is_refused(kernels):
    logits = np.stack([np.full((2, 2, 2), -np.inf), np.ones((2, 2, 2))])[None].astype(np.float32)
    arguments = {"truth": np.ones((1, 3, 6, 6), int), "logits": logits, "resize": "trilinear"}
    assert kernels.scores(2, **arguments).pixel_accuracy == 1
    logits[0, 1, 1, 0, 0] = np.nan
    kernels.refuses(segscore.ConfusionMatrix(2), "NaN", **arguments)


def test_a_stray_in_a_smaller_volume_is_named(kernels):
    pred = Z((1, 2, 3, 4), np.uint8, order="F")
    pred[0, 1, 2, 0] = 77
    kernels.refuses(segscore.ConfusionMatrix(2), "77", truth=Z((1, 4, 6, 8)), pred=pred, resize="nearest")


@pytest.mark.parametrize(
    ("truth", "side", "shape", "options"),
    [
        ((4, 6, 8), "logits", (3, 2, 3, 4), {"resize": "trilinear", "axis": 0}),
        ((4, 6, 8), "pred", (2, 3, 4), {"resize": "nearest", "input_size": (4, 6, 8)}),
        ((2, 1, 4, 6, 4), "logits", (2, 3, 2, 3, 2), {"resize": "trilinear"}),
        ((2, 4, 6, 4, 1), "pred", (2, 2, 3, 2, 1), {"resize": "nearest"}),
        ((2, 8, 12, 1), "logits", (2, 3, 4, 6, 1), {"resize": "trilinear"}),
        ((2, 4, 6, 4), "logits", (2, 3, 4, 3, 2), {"resize": "bilinear"}),
    ],
)
def test_shapes_of_volumes(truth, side, shape, options):
    assert segscore.score(classes=3, truth=Z(truth), **{side: Z(shape)}, **options).matrix[0, 0] == 192


@pytest.mark.parametrize(
    ("truth", "side", "shape", "options", "message"),
    [
        ((1, 8, 8, 8), "logits", (1, 3, 4, 4, 4), {"resize": "bilinear"}, "pass resize='trilinear'$"),
        ((2, 8, 8), "logits", (2, 3, 4, 4), {"resize": "trilinear"}, "pass resize='bilinear'$"),
        ((2, 8, 8), "logits", (5, 3, 4, 4), {"resize": "trilinear"}, "not as many volumes"),
        ((2, 8, 8, 8), "logits", (1, 3, 4, 4, 4), {"resize": "trilinear"}, "not as many volumes"),
        ((2, 8, 8), "logits", (3, 5, 4, 4), {"resize": "trilinear", "axis": 0, "ids": [1, 2]}, "not as many"),
        ((8, 8, 8), "pred", (4, 4, 4), {"resize": "nearest"}, r"truth\[None\]"),
        ((2, 1, 8, 8), "pred", (2, 3, 4, 4), {"resize": "nearest"}, "logits=pred"),
        ((2, 8, 8, 1), "pred", (2, 4, 4, 3), {"resize": "nearest"}, "logits=pred"),
        ((2, 3, 8, 8), "pred", (2, 1, 4, 4), {"resize": "nearest"}, "one_hot_truth=True"),
        ((1, 8, 8, 8), "pred", (1, 4, 4, 4), {"resize": "trilinear"}, "cannot be interpolated"),
        ((1, 8, 8, 8), "pred", (1, 0, 4, 4), {"resize": "nearest"}, "cannot be resized"),
        ((1, 8, 8, 8), "pred", (1, 4, 4, 4), {"resize": "nearest", "input_size": (7, 8, 8)}, "smaller"),
        ((1, 8, 8, 8), "logits", (1, 3, 4, 4, 4), {"resize": "trilinear", "input_size": (8, 8)}, "a depth"),
    ],
)
def test_samples_and_channels_are_never_resized(truth, side, shape, options, message):
    with pytest.raises(ValueError, match=message):
        segscore.score(classes=3, truth=Z(truth), **{side: Z(shape)}, **options)


@pytest.mark.parametrize("mode", ["trilinear", "nearest"])
def test_a_chunked_volume_is_resized_whole(mode):
    rng, da = np.random.default_rng(0), need("dask.array")
    truth, logits = rng.integers(3, size=(2, 8, 6, 6)), rng.normal(size=(2, 3, 5, 3, 3))
    lazy = segscore.score(classes=3, truth=da.from_array(truth, (1, 3, 3, 3)), logits=logits, resize=mode)
    plain = segscore.score(classes=3, truth=truth, pred=by_torch(logits, (8, 6, 6), mode).argmax(1))
    np.testing.assert_array_equal(lazy.matrix, plain.matrix)
