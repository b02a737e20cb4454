"""Intervals where a few large objects make up a class, and some cases are missed whole.

`python -m tests.analysis.test_lesions` prints the coverage and the widths that docs/analysis.md gives.
"""

import itertools

import numpy as np
import pytest

import segscore
from tests.helpers.needs import need
from tests.helpers.runs import counted, from_rows, random_masks

BACKGROUND = 10**7
LEAST_COVERAGE = {"sample_mean_dice": 0.90, "miou": 0.85}


def lesions(rng, cases, missed):
    """Rows of counts for a lesion of log-normal size per case, found with a Dice near 0.8 or not at all."""
    truth = np.ceil(rng.lognormal(7, 1.2, cases))
    found = rng.random(cases) >= missed
    hits = np.rint(truth * rng.beta(16, 4, cases)) * found
    pred = np.rint(hits / rng.beta(16, 4, cases))
    rest = BACKGROUND - truth - pred + hits
    return np.column_stack([rest, hits, BACKGROUND - truth, truth, BACKGROUND - pred, pred]).astype(np.int64)


def simulate(cases, missed, trials, method="jackknife"):
    """For the lesion's per-case Dice and pooled IoU: how often 95% intervals cover, and their width."""
    rng = np.random.default_rng([cases, round(100 * missed)])
    _, hits, _, truth, _, pred = lesions(rng, 10**6, missed).T
    true = {
        "sample_mean_dice": np.mean(2 * hits / (truth + pred)),
        "miou": hits.sum() / (truth + pred - hits).sum(),
    }
    runs = [from_rows(lesions(rng, cases, missed)) for _ in range(trials)]
    results = {}
    for name, value in true.items():
        options = {"mean_over": [1], "resamples": 400, "method": method}
        low, high = np.transpose([run.interval(name, seed=seed, **options) for seed, run in enumerate(runs)])
        results[name] = np.mean((low <= value) & (value <= high)), np.mean(high - low)
    return results


@pytest.mark.parametrize("cases", [20, 50])
@pytest.mark.parametrize("missed", [0, 0.05, 0.15])
def test_intervals_cover_the_true_score(cases, missed):
    for name, (coverage, width) in simulate(cases, missed, trials=300).items():
        assert coverage >= LEAST_COVERAGE[name]
        assert width < 1.5 / np.sqrt(cases)


def test_the_plain_bootstrap_does_not():
    assert simulate(20, 0.05, trials=300, method="percentile")["sample_mean_dice"][0] < 0.8


@pytest.mark.parametrize(
    "name",
    [
        "miou",
        "iou",
        "sample_mean_dice",
        "sample_dice",
        "group_miou",
        "mean_precision",
        "specificity",
        "kappa",
    ],
)
def test_five_perfect_cases_prove_little(name):
    labels = segscore.Labels(2, groups={"lesion": [1]})
    counts = counted(labels, [[0, 1]] * 5, [[0, 1]] * 5, range(5))
    low, high = counts.interval(name)
    assert np.all(low < 0.85)
    assert np.all(high == 1)
    np.testing.assert_equal(counts.interval(name, method="percentile"), (high, high))


@pytest.mark.parametrize("name", ["kappa", "mcc", "specificity", "mean_specificity", "precision", "miou"])
def test_a_small_lesion_does_not_blow_an_interval_up(name):
    run = from_rows(lesions(np.random.default_rng(0), 500, missed=0))
    (low, high), (plain_low, plain_high) = (
        run.interval(name, method=each) for each in ("jackknife", "percentile")
    )
    assert np.all((low >= plain_low - 0.01) & (high <= np.minimum(plain_high + 0.01, 1)))


def test_the_percentile_method_is_scipys():
    stats, counts = need("scipy.stats"), counted(6, *random_masks(0, samples=30), range(30))
    dice = counts.sample_scores().per_sample("dice")
    theirs = stats.bootstrap((dice,), np.mean, method="percentile", confidence_level=0.9, rng=0)
    ours = counts.interval("sample_mean_dice", level=0.9, resamples=9999, method="percentile")
    assert ours == pytest.approx(theirs.confidence_interval, abs=0.003)
    with pytest.raises(ValueError, match="'jackknife' or 'percentile'"):
        counts.interval(method="bca")


if __name__ == "__main__":
    for method, cases, missed in itertools.product(
        ["jackknife", "percentile"], [20, 50, 500], [0, 0.05, 0.15]
    ):
        results = simulate(cases, missed, 1000, method).items()
        shown = "; ".join(f"{name} {covered:.1%}, {width:.3f} wide" for name, (covered, width) in results)
        print(f"{method}, {cases} cases, {missed:.0%} missed: {shown}")
