"""`Calibration`, against its formula in float64."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import Calibration
from tests.helpers.needs import need


def softmax(logits):
    powers = np.exp((wide := logits.astype(np.float64)) - wide.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def by_numpy(truth, probabilities, bins=15):
    top, right = (
        each[truth != 255]
        for each in (probabilities.max(1).astype(np.float64), probabilities.argmax(1) == truth)
    )
    return abs(np.bincount(np.minimum(top * bins, bins - 1).astype(int), right - top)).sum() / top.size


def batch(classes, shape=(2, 21, 35), dtype="float32"):
    rng = np.random.default_rng(classes)
    truth = rng.integers(classes, size=shape)
    logits = rng.normal(size=(shape[0], classes, *shape[1:])) * 3 + 5 * (
        truth[:, None] == np.arange(classes)[:, None, None]
    )
    return np.where(rng.random(shape) < 0.1, 255, truth), logits.astype(dtype)


def test_the_worked_example(backend):
    given = [[1, 0], [0.9, 0.1], [0.4, 0.6], [0.3, 0.7]]
    scores = backend.update(Calibration(2, bins=4), truth=[1, 0, 1, 0], probabilities=given).scores()
    assert (scores.ece, scores.support.tolist()) == (pytest.approx(0.3, abs=1e-12), [0, 0, 2, 2])
    assert_allclose([scores.accuracy[2:], scores.confidence[2:]], [[0.5, 0.5], [0.65, 0.95]])


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize(
    ("classes", "dtype", "bins"),
    [
        (2, "float32", 15),
        (19, "float32", 15),
        (5, "float64", 10_000),
        (150, "float16", 1),
        (3, "int16", 7),
        (3, "int64", 7),
    ],
)
def test_logits_and_probabilities(kernels, classes, dtype, bins, axis):
    truth, logits = batch(classes, dtype=dtype)
    probabilities = softmax(logits).astype(dtype if "float" in dtype else float)
    for name, given, exact in (
        ("logits", logits, softmax(logits)),
        ("probabilities", probabilities, probabilities),
    ):
        counts = Calibration(classes, bins, ignore=255)
        kernels.update(counts, truth=truth, axis=axis, **{name: np.moveaxis(given, 1, axis).copy()})
        close = 1e-7 if name == "logits" and not dtype.endswith("64") else 1e-12
        assert counts.scores().ece == pytest.approx(by_numpy(truth, exact, bins), abs=close)


@pytest.mark.parametrize("pixels", [1, 15, 17, 2049, 5000])
def test_one_score_per_pixel(kernels, pixels):
    truth, logits = batch(2, (1, 1, pixels))
    truth[0, 0, 0], logits[:, 0] = 1, 0
    for name, given in (("logits", logits[:, 1]), ("probabilities", softmax(logits)[:, 1:])):
        scores = kernels.update(Calibration(2, ignore=255), truth=truth, **{name: given}).scores()
        assert scores.ece == pytest.approx(by_numpy(truth, softmax(logits)), abs=2e-7)


def test_any_split_gives_the_same_number(tmp_path):
    truth, logits = batch(4, (3, 500, 611))
    whole, parts, kept = Calibration(4), [], truth != 255
    segscore.set_num_threads(3)
    whole.update(truth=truth, logits=logits, weights=kept)
    for part in (slice(100), slice(100, None)):
        parts.append(Calibration(4))
        parts[-1].update(truth=truth[..., part], logits=logits[..., part], weights=kept[..., part])
    sum(parts).save(tmp_path / "run")
    scores = pickle.loads(pickle.dumps(segscore.load(tmp_path / "run").scores()))
    assert scores.ece == whole.scores().ece == pytest.approx(by_numpy(truth, softmax(logits)), abs=1e-6)
    assert f"ECE {scores.ece:.4f}" in str(scores)
    with pytest.raises(ValueError, match=r"\(15 bins\) cannot be added with .* \(10 bins\)"):
        whole + Calibration(4, 10)


def test_extreme_logits(kernels):
    logits = np.float32([[-np.inf, 0, 0], [3e38, -3e38, 0], [-1e4, -1e4, -1e4], [np.nan, 0, 0]])
    scores = kernels.update(Calibration(3, 3, ignore=255), truth=[1, 0, 1, 255], logits=logits).scores()
    assert scores.confidence[1:] == pytest.approx([5 / 12, 1])


@pytest.mark.parametrize(
    "given",
    [
        {"logits": [[0, np.nan]]},
        {"logits": [[np.inf, 0]]},
        {"logits": [np.nan]},
        {"probabilities": [[2.0, 0]]},
        {"probabilities": [[0.5, -1]]},
        {"probabilities": [[0.5, np.nan]]},
    ],
)
def test_scores_that_give_no_probabilities(kernels, given):
    with pytest.raises(ValueError, match="NaN, infinite logits, or a probability outside 0 to 1"):
        kernels.update(Calibration(2), truth=[0], **given).scores()


def test_the_plot():
    counts, ax = Calibration(3, ignore=255), need("matplotlib.figure").Figure().subplots()
    counts.update(**dict(zip(("truth", "logits"), batch(3), strict=True)))
    scores = counts.scores()
    scores.plot(ax=ax)
    assert_allclose(
        ax.lines[1].get_data(), np.array([scores.confidence, scores.accuracy])[:, scores.support > 0]
    )
