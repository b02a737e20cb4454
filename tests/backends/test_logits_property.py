"""Argmax, thresholds and resizing against NumPy and torch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segscore
from tests.backends.test_labels_property import dtype_named
from tests.helpers.backends import host
from tests.helpers.needs import need
from tests.helpers.oracle import assert_same, expected, table_of
from tests.helpers.strategies import EDGES, arranged, generators, layouts

CASES = [
    *[("float32", classes) for classes in (1, 2, 3, 9, 19, 150)],
    *[("float64", 5), ("float64", 19), ("float16", 19), ("float16", 300), ("bfloat16", 2), ("bfloat16", 41)],
    *[("int8", 19), ("uint8", 3), ("uint16", 8), ("int64", 4)],
    *[("float16", 15), ("int16", 16)],
]


def examples(kernels):
    return settings(max_examples=40 if kernels.kind == "cpu" else 6)


def awkward_scores(rng, dtype, shape):
    """Few distinct values, so that ties are common: zeros of both signs, subnormals, extremes, infinities."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)
    else:
        least = np.array([1, 2], f"u{dtype.itemsize}").view(dtype)
        values = np.concatenate([np.array([0, 1, 1.5, 6e4, np.inf], dtype), least])
        values = np.concatenate([values, -values])
    return rng.choice(rng.choice(values, rng.integers(1, 6)), shape)


def comparable(scores):
    return scores if scores.dtype.kind in "iu" else scores.astype(np.float64)


def assert_labels(kernels, classes, wanted, **arguments):
    """With the wanted labels as the truth, every kept pixel must land on the diagonal."""
    matrix = host(kernels.count(classes, ignore=-1, truth=wanted, **arguments).matrix)
    np.testing.assert_array_equal(matrix, np.diag(np.bincount(wanted[wanted >= 0], minlength=classes)))


@pytest.mark.parametrize(("dtype", "classes"), CASES)
def test_argmax_equals_numpy(kernels, dtype, classes):
    @examples(kernels)
    @given(generators, st.integers(1, 3), st.sampled_from(EDGES[1:-1]), st.integers(-3, 2), layouts)
    def run(rng, batch, pixels, axis, layout):
        shape = [batch, min(pixels, 2049 if classes > 20 else pixels)]
        shape.insert(axis % 3, classes)
        logits = arranged(awkward_scores(rng, dtype_named(dtype), shape), layout)
        assert_labels(kernels, classes, comparable(logits).argmax(axis), logits=logits, axis=axis)

    run()


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize(("dtype", "classes"), CASES[1:12])
def test_nan_of_either_sign_in_any_class(kernels, dtype, classes, axis):
    rng, counts = np.random.default_rng(classes), segscore.ConfusionMatrix(classes, ignore=-1)
    for sign, where in ((1, 0), (-1, classes - 1), (-1, classes // 2)):
        logits, truth = awkward_scores(rng, dtype_named(dtype), (2, 70, classes)), np.zeros((2, 70), int)
        logits[1, 67, where] = np.copysign(np.nan, sign)
        logits = np.moveaxis(logits, -1, axis).copy()
        kernels.refuses(counts, "logits hold NaN", truth=truth, logits=logits, axis=axis)
        truth[1, 67] = -1
        assert (
            host(kernels.count(classes, ignore=-1, truth=truth, logits=logits, axis=axis).matrix).sum() == 139
        )


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "uint8", "int16", "uint32"])
def test_threshold_equals_a_comparison(kernels, dtype):
    thresholds = st.sampled_from([0.0, -0.0, 0.3, -0.3, 1.0, 1.5, 127, -1e30, 1e30, np.inf, -np.inf])

    @examples(kernels)
    @given(generators, st.sampled_from(EDGES[1:-1]), thresholds, layouts)
    def run(rng, pixels, threshold, layout):
        scores = awkward_scores(rng, dtype_named(dtype), (2, pixels))
        rounded = threshold
        if scores.dtype.kind not in "iu":
            with np.errstate(over="ignore"):
                scores[:, ::3] = rounded = np.array(threshold).astype(scores.dtype)
        wanted = (scores.astype(np.float64) > float(rounded)).astype(int)
        assert_labels(kernels, 2, wanted, logits=arranged(scores, layout)[:, None], threshold=threshold)

    run()


sizes = st.tuples(st.integers(1, 40), st.integers(1, 90) | st.sampled_from([257, 700, 1801]))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("dtype", "classes"), [("float32", 19), ("float32", 1), ("float16", 3), ("bfloat16", 150), ("float64", 4)]
)
def test_bilinear_equals_torch(kernels, dtype, classes, align_corners):
    torch = need("torch")

    @examples(kernels)
    @given(generators, sizes, sizes, st.sampled_from([0, 0, 5]), layouts)
    def run(rng, source, size, padding, layout):
        logits = rng.normal(size=(2, classes, *source)).astype(dtype_named(dtype))
        padded = size[0] + padding, size[1] + 2 * padding
        exact = torch.from_numpy(logits.astype("float64" if dtype == "float64" else "float32"))
        full = torch.nn.functional.interpolate(exact, padded, mode="bilinear", align_corners=align_corners)
        full = full.numpy()[..., : size[0], : size[1]]
        if classes == 1:
            full = np.concatenate([np.full_like(full, 0.25), full], axis=1)
        ranked = np.sort(full, axis=1)
        # A coordinate is rounded in its last place, which moves a score by that much times its slope.
        clear = ranked[:, -1] - ranked[:, -2] > 2e-6 * max(*source, 2)
        assert clear.mean() > 0.9
        assert_labels(
            kernels,
            max(classes, 2),
            np.where(clear, full.argmax(1), -1),
            logits=arranged(logits, layout),
            resize="bilinear",
            align_corners=align_corners,
            input_size=padded if padding else None,
            threshold=0.25 if classes == 1 else None,
        )

    run()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("given_as", ["uint8", "int64", "logits", "channels last"])
def test_nearest_equals_torch(kernels, mode, given_as):
    torch = need("torch")

    @examples(kernels)
    @given(generators, sizes, sizes, st.sampled_from([0, 0, 5]), layouts)
    def run(rng, source, size, padding, layout):
        logits = rng.normal(size=(2, 19, *source)).astype(np.float32)
        labels, padded = logits.argmax(1), (size[0] + padding, size[1] + 2 * padding)
        full = torch.nn.functional.interpolate(torch.from_numpy(labels[:, None]).float(), padded, mode=mode)
        wanted = full.long().numpy()[:, 0, : size[0], : size[1]]
        if given_as == "channels last":
            source_argument = {"logits": np.moveaxis(logits, 1, -1).copy(), "axis": -1}
        elif given_as == "logits":
            source_argument = {"logits": arranged(logits, layout)}
        else:
            source_argument = {"pred": arranged(labels.astype(given_as), layout)}
        assert_labels(kernels, 19, wanted, resize=mode, input_size=padded, **source_argument)

    run()


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize(
    ("source", "size"), [((75, 251), (300, 1003)), ((2, 300_000), (3, 37)), ((1, 5), (2, 140_001))]
)
def test_resize_across_tiles_and_threads(kernels, mode, source, size):
    torch = need("torch")
    logits = np.random.default_rng(0).normal(size=(2, 3, *source)).astype(np.float32)
    full = torch.nn.functional.interpolate(torch.from_numpy(logits), size, mode=mode).numpy()
    ranked = np.sort(full, axis=1)
    wanted = np.where(ranked[:, -1] - ranked[:, -2] > 1e-6 * max(source), full.argmax(1), -1)
    assert (wanted >= 0).mean() > 0.5
    segscore.set_num_threads(3)
    assert_labels(kernels, 3, wanted, logits=logits, resize=mode)


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_one_hot_truth_with_weights_and_an_ignored_class(kernels, dtype, axis):
    rng, labels = np.random.default_rng(0), segscore.Labels(9, ignore=4)
    truth, logits = rng.integers(9, size=(3, 77)), rng.normal(size=(3, 77, 9)).astype(np.float32)
    weights = rng.integers(3, size=(3, 77))
    one_hot = np.eye(9, dtype=dtype)[truth] * (weights > 0)[..., None].astype(dtype)
    arguments = {
        "truth": np.moveaxis(one_hot, -1, axis).copy(),
        "logits": np.moveaxis(logits, -1, axis).copy(),
    }
    counts = kernels.count(labels, **arguments, axis=axis, one_hot_truth=True, weights=weights)
    assert_same(table_of(counts), expected(labels, truth, logits.argmax(-1), weights, pred_is_index=True))
    kernels.refuses(counts, "no positive entry", **arguments, axis=axis, one_hot_truth=True)


@pytest.mark.parametrize(
    ("classes", "dtype"), [(5, "float32"), (19, "float32"), (21, "float64"), (70, "float32")]
)
def test_bilinear_over_several_strips(kernels, classes, dtype):
    torch = need("torch")
    logits = np.random.default_rng(0).normal(size=(1, classes, 16, 1024)).astype(dtype)
    full = torch.nn.functional.interpolate(torch.from_numpy(logits), scale_factor=4, mode="bilinear")
    best, labels = full.topk(2, dim=1)
    wanted = torch.where(best[:, 0] - best[:, 1] > 1e-5, labels[:, 0], -1).numpy()
    assert_labels(kernels, classes, wanted, logits=logits, resize="bilinear")
