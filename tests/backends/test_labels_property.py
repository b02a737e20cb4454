"""The kernels against the NumPy oracle, on stored labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segscore
from tests.helpers.contents import snapshot
from tests.helpers.needs import need
from tests.helpers.oracle import assert_same, expected, sample_row, table_of
from tests.helpers.strategies import arranged, generators, layouts, run_lengths, runs, shapes

# Every dtype is on each side at least once, and every kind of weight and of bins occurs.
CASES = [
    ("uint8", "uint8", None, 19),
    ("uint8", "bool", None, 2),
    ("int8", "uint8", "bool", 5),
    ("uint8", "int64", None, 150),
    ("uint8", "uint16", None, 300),
    ("int64", "int64", "float64", 19),
    ("uint16", "int16", None, 847),
    ("int16", "int8", "int32", 300),
    ("int32", "uint64", "uint8", 3),
    ("uint64", "float32", "bool", 254),
    ("float32", "uint32", "float16", 19),
    ("float64", "float16", None, 19),
    ("bfloat16", "float64", "float32", 150),
    ("bool", "int32", "uint64", 2),
    ("uint32", "bfloat16", None, 7),
    ("int16", "int16", "float64", 600),
    ("float16", "uint16", "int64", 255),
]
ODD_VALUES = [-(2**63), -9999, -100, -1, 0, 1, 200, 254, 255, 256, 300, 1000, 32767, 65535, 2**32, 2**63 - 1]


def dtype_named(name):
    return np.dtype(need("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def storable(values, dtype):
    with np.errstate(all="ignore"):
        cast = np.array(values, np.int64).astype(dtype)
    exact = cast.astype(np.float64) if dtype.kind in "fV" else cast
    return cast[[a == b for a, b in zip(exact.tolist(), values, strict=True)]]


@st.composite
def schemes(draw, classes):
    ignore = draw(st.lists(st.sampled_from(ODD_VALUES), max_size=4))
    targets = st.none() | st.integers(0, classes - 1)
    maps = st.none() | st.dictionaries(
        st.sampled_from(ODD_VALUES) | st.integers(0, 40), targets, max_size=12
    ).map(lambda drawn: {0: 0, **drawn})
    groups = draw(st.sampled_from([None, {"all": range(classes), "ends": [0, classes - 1], "first": [0]}]))
    return segscore.Labels(classes, ignore, draw(maps), draw(maps), groups)


def check(kernels, data, truth_dtype, pred_dtype, weight_dtype, classes, shape, laid_out):
    rng, labels, length = data.draw(generators), data.draw(schemes(classes)), data.draw(run_lengths)
    segscore.set_num_threads(data.draw(st.sampled_from([1, 2, 5])))
    sides = []
    for name, mapping in ((truth_dtype, labels.truth_map), (pred_dtype, labels.pred_map)):
        values = storable(
            [*(range(classes) if mapping is None else mapping), *labels.ignore], dtype_named(name)
        )
        side = runs(rng, values, shape, length)
        if side.size and data.draw(st.integers(0, 7)) == 7:
            side.flat[rng.integers(side.size)] = rng.choice(storable(ODD_VALUES, side.dtype))
        sides.append(arranged(side, data.draw(laid_out)))
    weights = None
    if weight_dtype:
        weight_shape = [n if rng.random() < 0.8 else 1 for n in shape]
        amounts = np.array([0, 1, 0.1, 2.7, 100]).astype(weight_dtype)
        weights = arranged(runs(rng, amounts, weight_shape, data.draw(run_lengths)), data.draw(laid_out))
    ids = list(range(shape[0])) if len(shape) > 1 and shape[0] < 10 and data.draw(st.booleans()) else None

    counts, wanted = segscore.ConfusionMatrix(labels), expected(labels, *sides, weights)
    arguments = {"truth": sides[0], "pred": sides[1], "weights": weights, "ids": ids}
    if wanted is None:
        kernels.refuses(counts, "holds the value", **arguments)
        return
    assert_same(table_of(kernels.update(counts, **arguments)), wanted)
    for k, row in enumerate(snapshot(counts).rows):
        own = None if weights is None else np.broadcast_to(weights, shape)[k]
        assert_same(row, sample_row(labels, expected(labels, sides[0][k], sides[1][k], own)))
    assert snapshot(counts).ids == (ids or [])


@pytest.mark.parametrize(("truth", "pred", "weights", "classes"), CASES)
def test_counts_equal_the_oracle(kernels, truth, pred, weights, classes):
    @settings(max_examples=80 if kernels.kind == "cpu" else 12)
    @given(st.data())
    def run(data):
        check(kernels, data, truth, pred, weights, classes, data.draw(shapes), layouts)

    run()


@pytest.mark.parametrize("classes", [253, 300, 4096])  # Keys of one byte, and of two.
@pytest.mark.parametrize("dtype", sorted({case[0] for case in CASES}))
@pytest.mark.parametrize("length", [1, 200])
def test_every_class_that_a_dtype_can_hold(dtype, classes, length):
    labels = segscore.Labels(classes, ignore=[-1, -128, 255, 65535])
    own = storable([*range(classes), *labels.ignore], dtype_named(dtype)).repeat(length)
    other = np.arange(own.size) // length * 7 % classes
    for truth, pred in (own, other), (other, own):
        counts = segscore.ConfusionMatrix(labels)
        counts.update(truth=truth, pred=pred)
        assert_same(table_of(counts), expected(labels, truth, pred))


@pytest.mark.parametrize("classes", [2, 3, 19, 150, 847])
@pytest.mark.parametrize("length", [1, 4, 6, 73])
def test_large_inputs_on_several_threads(kernels, classes, length):
    rng, labels = np.random.default_rng(length), segscore.Labels(classes)
    truth, pred = (
        runs(rng, np.arange(classes, dtype="u1" if classes < 256 else "u2"), (3_200_001,), length)
        for _ in "tp"
    )
    wanted = np.bincount(truth.astype(int) * (classes + 1) + pred, minlength=classes * (classes + 1))
    for threads in (1, 3) if kernels.kind == "cpu" else (1,):
        segscore.set_num_threads(threads)
        assert_same(table_of(kernels.count(labels, truth=truth, pred=pred)).ravel(), wanted)


@pytest.mark.parametrize("swapped", [(), (100, 101), (0, 599)])
def test_noise_in_many_classes_with_a_map(swapped):
    truth, pred = np.random.default_rng(0).integers(600, size=(2, 500_000), dtype=np.int16)
    moved = {k: k for k in range(600)} | dict(zip(swapped, swapped[::-1], strict=True))
    labels = segscore.Labels(600, ignore=[-1], pred_map=moved)
    truth[::7] = -1
    counts = segscore.ConfusionMatrix(labels)
    for _ in range(2):
        counts.update(truth=truth, pred=pred)
    assert_same(table_of(counts), 2 * expected(labels, truth, pred))


def test_one_byte_bins_carry():
    truth = np.tile(np.array([0, 299, 7], np.uint16), 400_000)
    counts = segscore.ConfusionMatrix(300)
    counts.update(truth=truth, pred=truth[::-1].copy())
    assert_same(table_of(counts), expected(counts.labels, truth, truth[::-1]))


@pytest.mark.parametrize("dtype", [">i2", ">u4", ">i8", ">f2", ">f4", ">f8"])
def test_swapped_bytes(dtype):
    truth, pred = np.random.default_rng(0).integers(300, size=(2, 5, 333)).astype(dtype)
    counts = segscore.ConfusionMatrix(300)
    counts.update(truth=truth, pred=pred, weights=pred)
    assert_same(table_of(counts), expected(counts.labels, truth, pred, pred))
    with pytest.raises(ValueError, match="pred holds the value 301,"):
        counts.update(truth=[0], pred=np.array([301], dtype))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("pixels", [300_001, 900_001], ids=["journal", "table"])
def test_many_classes_on_several_threads(pixels, weighted):
    rng, counts = np.random.default_rng(0), segscore.ConfusionMatrix(800)
    truth, pred = rng.integers(800, size=(2, 2, pixels))
    weights = rng.choice([1e-6, 0.1, 30], truth.shape) if weighted else None
    segscore.set_num_threads(3)
    for _ in range(3):
        counts.update(truth=truth, pred=pred, weights=weights)
    assert_same(table_of(counts), 3 * expected(counts.labels, truth, pred, weights))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64", "float32", "float64"])
@pytest.mark.parametrize("void", [-1, -300, 40_000, 65_535, 65_537])
def test_values_that_look_alike_in_16_bits_are_told_apart(dtype, void):
    [void] = [*storable([void], np.dtype(dtype)).tolist(), 255][:1]
    pred, counts = np.ones(100, dtype), segscore.ConfusionMatrix(3, ignore=int(void))
    truth = np.where(np.arange(100) % 50 == 7, void, 1).astype(dtype)
    truth[0] = -0.0
    counts.update(truth=truth, pred=pred)
    assert counts.matrix[:, 1].tolist() == [1, 97, 0]
    alike = storable([int(void) - 2**16, int(void) + 2**16, 2 + 2**16, 2 - 2**16, 2**22], truth.dtype)
    fractions = [1e-30, 1.0000002, 0.5, np.nan, np.inf, -1.5 * 2**23] if truth.dtype.kind == "f" else []
    for value in {*alike.tolist(), *fractions} - {0, 1, 2}:
        truth[40] = value
        with pytest.raises(ValueError, match="truth holds"):
            counts.update(truth=truth, pred=pred)
