"""Wide labels that are counted run by run, against the NumPy oracle."""

import numpy as np
import pytest

import segscore
from segscore.backends.cpu import program
from tests.helpers.backends import fenced
from tests.helpers.oracle import expected
from tests.helpers.strategies import runs

DTYPES = [("i8", "i8"), ("f4", "f4"), ("i2", "i8"), ("f8", ">i4"), ("f2", "i2")]
SHAPE = 3, 131, 163


def masks(classes, dtypes, seed=0):
    """Runs of every length: none at all, long ones, noise, and long ones again."""
    rng, values = np.random.default_rng(seed), [*range(classes), 999, -100]
    sides = []
    for dtype in dtypes:
        parts = [runs(rng, values, (n,), length) for n, length in ((9000, 1e9), (20000, 90), (3000, 1.5))]
        rest = runs(rng, values, (np.prod(SHAPE) - 32000,), 25)
        sides.append(np.concatenate([*parts, rest]).astype(dtype).reshape(SHAPE))
    return sides


def table_of(counts):
    return np.column_stack([counts.matrix, counts.missed])


@pytest.fixture(autouse=True)
def finders(monkeypatch):
    """Each test must have reached the finder."""
    made, finder = [], program.finder
    monkeypatch.setattr(program, "finder", lambda *sizes: made.append(sizes) or finder(*sizes))
    program.program_for.cache_clear()
    yield
    assert made


@pytest.mark.parametrize("classes", [2, 19, 847])
@pytest.mark.parametrize("dtypes", DTYPES, ids=str)
def test_counts(classes, dtypes):
    labels, (truth, pred) = segscore.Labels(classes, [999, -100]), masks(classes, dtypes)
    for start in (0, 1, 7, 30, 63, 64, 65):  # Each lies differently in the cache lines.
        own = [fenced(side.ravel()[start:], at_end=bool(start)) for side in (truth, pred)]
        counts = segscore.ConfusionMatrix(labels)
        counts.update(truth=own[0], pred=own[1])
        np.testing.assert_array_equal(table_of(counts), expected(labels, *own))


@pytest.mark.parametrize("threads", [1, 3])
def test_samples_in_many_pieces_and_backwards(threads, monkeypatch):
    monkeypatch.setattr(program, "_PIECE_BYTES", 40_000)
    monkeypatch.setattr(program, "_BYTES_PER_THREAD", 1)
    labels = segscore.Labels(19, [999, -100])
    truth, pred = (side[:, ::-1, ::-1] for side in masks(19, ("i8", "i8")))
    counts = segscore.ConfusionMatrix(labels)
    segscore.set_num_threads(threads)
    try:
        counts.update(truth=truth, pred=pred, ids=range(3))
    finally:
        segscore.set_num_threads(None)
    wanted = np.array([expected(labels, *sample) for sample in zip(truth, pred, strict=True)])
    np.testing.assert_array_equal(table_of(counts), wanted.sum(axis=0))
    np.testing.assert_array_equal(counts.sample_scores().support, wanted.sum(axis=2))


@pytest.mark.parametrize("stray", [19, 2.5, np.nan, 2.0**40])
def test_one_stray_within_a_long_run(stray):
    truth, pred = np.zeros((2, 40_000), np.float32)
    truth[::2000], pred[12_345] = -0.0, stray
    counts = segscore.ConfusionMatrix(19)
    with pytest.raises(segscore.InputError, match="pred holds"):
        counts.update(truth=truth, pred=pred)
    counts.update(truth=truth, pred=truth)
    assert counts.matrix[0, 0] == counts.matrix.sum() == 40_000
