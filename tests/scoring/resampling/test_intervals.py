"""Intervals and the paired test, on simulated runs whose true answer is known."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import Labels
from segscore.scoring.catalogue import OF_MATRIX
from segscore.scoring.resampling import intervals
from segscore.storage import sample_log
from tests.helpers.needs import need
from tests.helpers.runs import PRED, counted, from_rows, random_masks, simulated_rows, simulated_truth

TRIALS = 600
LABELS = Labels(6, groups={"low": [0, 1, 2], "odd": [1, 3, 5]})


def plain_score(rows, name):
    hits, truth, pred = np.split(rows if name.startswith("sample_") else rows.sum(0)[None], 3, axis=1)
    with np.errstate(invalid="ignore"):
        iou, dice = hits / (truth + pred - hits), 2 * hits / (truth + pred)
    if name == "sample_mean_dice":
        return np.nanmean(dice[truth.any(1)], axis=1).mean()
    return {"miou": iou.mean(), "iou": iou[0], "pixel_accuracy": hits.sum() / truth.sum()}[name]


@pytest.mark.parametrize(
    ("name", "samples", "classes", "rarity", "absent"),
    [
        ("miou", 20, 3, 0, "skip"),
        ("miou", 100, 19, 0.7, "skip"),
        ("miou", 300, 19, 1.3, "zero"),
        ("pixel_accuracy", 50, 2, 0, "skip"),
        ("iou", 80, 3, 0.3, "skip"),
        ("sample_mean_dice", 30, 3, 0.5, "skip"),
    ],
)
def test_intervals_cover_the_true_score(name, samples, classes, rarity, absent):
    rng = np.random.default_rng(0)
    population = simulated_rows(rng, simulated_truth(rng, 30_000, classes, rarity))
    true, covered = plain_score(population, name), []
    for seed in range(TRIALS):
        run = from_rows(rng.choice(population, samples))
        low, high = run.interval(name, seed=seed, resamples=200, absent=absent)
        covered.append((low <= true) & (true <= high))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_clusters_restore_the_coverage_of_near_copies():
    rng = np.random.default_rng(1)
    population = simulated_rows(rng, simulated_truth(rng, 30_000, 3, 0))
    true, covered = plain_score(population, "miou"), []
    for seed in range(TRIALS):
        run = from_rows(np.repeat(rng.choice(population, 30), 5, axis=0))
        ends = [run.interval(seed=seed, resamples=100, clusters=c) for c in (lambda k: k // 5, None)]
        covered.append([low <= true <= high for low, high in ends])
    by_patient, by_slice = np.mean(covered, axis=0)
    assert 0.92 <= by_patient <= 0.98
    assert by_slice < 0.7


@pytest.mark.parametrize(
    ("samples", "copies", "name"), [(8, 1, "miou"), (40, 1, "sample_mean_dice"), (20, 4, "miou")]
)
def test_equal_models_are_told_apart_no_more_often_than_the_level_says(samples, copies, name):
    rng, found = np.random.default_rng(2), []
    for seed in range(TRIALS):
        truth = simulated_truth(rng, samples, 4, 0.3)
        a, b = (from_rows(np.repeat(simulated_rows(rng, truth), copies, axis=0)) for _ in range(2))
        result = segscore.compare(a, b, name, seed=seed, resamples=99, clusters=lambda k: k // copies)
        found.append((result.significant, not result.interval[0] <= 0 <= result.interval[1]))
    chance = 2 * np.sqrt(0.05 * 0.95 / TRIALS)
    assert np.mean(found, axis=0).max() <= 0.05 + chance


def test_a_real_difference_is_found_and_covered():
    rng = np.random.default_rng(3)
    truth = simulated_truth(rng, 30_000, 4, 0.3)
    a, b = simulated_rows(rng, truth), simulated_rows(rng, truth, skill=0.8)
    true, found = plain_score(b, "miou") - plain_score(a, "miou"), []
    for seed in range(TRIALS):
        chosen = rng.integers(len(truth), size=80)
        result = segscore.compare(from_rows(a[chosen]), from_rows(b[chosen]), seed=seed, resamples=99)
        found.append((result.significant, result.interval[0] <= true <= result.interval[1]))
    power, coverage = np.mean(found, axis=0)
    assert power > 0.95
    assert 0.92 <= coverage <= 0.98


def test_the_p_value_is_that_of_all_swaps():
    rng = np.random.default_rng(4)
    truth = simulated_truth(rng, 8, 3, 0)
    a, b = simulated_rows(rng, truth), simulated_rows(rng, truth, skill=0.5)
    swaps = np.array(list(itertools.product([False, True], repeat=8)))[:, :, None]
    gaps = [
        abs(plain_score(np.where(s, a, b), "miou") - plain_score(np.where(s, b, a), "miou")) for s in swaps
    ]
    exact = np.mean(np.array(gaps) >= gaps[0])
    assert 0.02 < exact < 0.9
    assert segscore.compare(from_rows(a), from_rows(b), resamples=20_000).p_value == pytest.approx(
        exact, abs=0.01
    )


def test_scipy_agrees_on_many_samples():
    stats, rng = need("scipy.stats"), np.random.default_rng(5)
    rows = simulated_rows(rng, simulated_truth(rng, 180, 3, 0))
    theirs = stats.bootstrap(
        (np.arange(180),), lambda k: plain_score(rows[k], "miou"), n_resamples=4000, rng=rng
    )
    low, high = theirs.confidence_interval
    assert_allclose(from_rows(rows).interval(), (low, high), atol=0.08 * (high - low))
    for level, freedom in itertools.product([0.5, 0.95, 0.999], [1, 2, 9, 199]):
        assert intervals.t_quantile(level, freedom) == pytest.approx(
            stats.t.ppf(0.5 + level / 2, freedom), rel=1e-4
        )


@pytest.mark.parametrize("absent", ["skip", "one"])
def test_every_score_has_an_interval_around_it(absent):
    counts, options = (
        counted(LABELS, *random_masks(0, samples=60), range(60)),
        {"absent": absent, "mean_over": range(1, 6)},
    )
    scores, samples = counts.scores(**options), counts.sample_scores(**options)
    expected = {name: getattr(scores, name) for name in OF_MATRIX} | {
        "group_miou": scores.groups.miou,
        "group_dice": scores.groups.dice,
        "sample_mean_dice": samples.mean("dice", first="classes"),
        "sample_recall": samples.per_class("recall"),
        "group_sample_miou": samples.groups.mean("iou", first="classes"),
    }
    for name, value in expected.items():
        own = {"absent": absent} if name.startswith("group_") else options
        low, high = counts.interval(name, level=0.01, **own)
        assert type(low) is type(value)
        # Half an unseen sample among those that have a class moves a score by up to this much.
        assert_allclose(
            [low, high], [value, value], atol=0.5 / np.count_nonzero(samples.support, axis=0).min()
        )
        assert np.all(np.isnan(value) | ((low < value) & (value < high)))


def test_only_the_seed_changes_an_interval(monkeypatch):
    truth, pred = random_masks(1, samples=40)
    ids = np.array([*map(str, range(20)), *range(20)], object)
    expected = counted(6, truth, pred, ids).interval(seed=7)
    assert counted(6, truth, pred, ids).interval(seed=8) != expected
    monkeypatch.setattr(sample_log, "_BLOCK_CELLS", 100)
    monkeypatch.setattr(intervals, "_WEIGHT_BYTES", 4000)
    monkeypatch.setattr(intervals, "_SUM_CELLS", 300)
    parts = np.split(np.random.default_rng(0).permutation(40), [3, 20])
    assert sum(counted(6, truth[k], pred[k], ids[k]) for k in parts).interval(seed=7) == expected


def test_a_cluster_is_like_one_large_sample():
    torch, (truth, pred) = need("torch"), random_masks(2, samples=40)
    expected = counted(6, truth.reshape(10, -1), pred.reshape(10, -1), range(10)).interval()
    for clusters in (lambda k: k // 4, dict(enumerate(torch.arange(40) // 4))):
        assert counted(6, truth, pred, range(40)).interval(clusters=clusters) == expected


def test_a_class_in_one_sample_has_no_interval():
    low, high = counted().interval("iou")
    assert np.isnan(low).tolist() == np.isnan(high).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"score": "mIoU"}, "no score named 'mIoU'.*miou"),
        ({"score": "sample_kappa"}, "no score named"),
        ({"score": "group_miou"}, "no groups"),
        ({"level": 95}, "between 0 and 1"),
        ({"resamples": 10}, "at least 40 resamples"),
        ({"seed": -1}, "seed"),
        ({"clusters": {"a": 1, "b": 2}}, "in no cluster: 'c'"),
        ({"clusters": len}, "at least two clusters"),
        ({"clusters": [0, 0, 1]}, "a dict from sample id"),
    ],
)
def test_bad_requests(arguments, message):
    for call in (counted().interval, lambda **given: segscore.compare(counted(), counted(), **given)):
        with pytest.raises((ValueError, TypeError), match=message):
            call(**arguments)


def test_compare_pairs_by_id_and_ranks_the_classes():
    truth, pred = random_masks(3, samples=50)
    better = np.where(truth == 4, truth, pred)
    a, b = counted(6, truth, pred, range(50)), counted(6, truth[::-1], better[::-1], range(49, -1, -1))
    result, moves = segscore.compare(a, b), b.scores().iou - a.scores().iou
    assert result == segscore.compare(a, counted(6, truth, better, range(50)))
    assert (result.a, result.b) == pytest.approx((a.scores().miou, b.scores().miou))
    assert 0 < result.interval[0] < result.difference < result.interval[1]
    assert [each.name for each in result.classes] == list(map(str, np.argsort(-abs(moves))))
    assert result.classes[0][:4] == ("4", a.scores().iou[4], b.scores().iou[4], moves[4])
    assert "B is better than A" in str(result)
    assert "B is worse than A" in str(segscore.compare(b, a))
    assert {each.name for each in segscore.compare(a, b, mean_over=[1, 2]).classes} == {"1", "2"}


@pytest.mark.parametrize(("samples", "verdict"), [(5, "too little data"), (6, "within chance")])
def test_the_verdict_says_when_no_difference_could_be_found(samples, verdict):
    run = counted(6, *random_masks(0, samples), range(samples))
    assert verdict in str(segscore.compare(run, run))


def test_a_run_does_not_differ_from_itself():
    result = segscore.compare(counted(), counted())
    assert (result.difference, result.interval, result.p_value, result.significant) == (0, (0, 0), 1, False)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["classes"][3]["interval"] == [None, None]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: counted(ids="abd"), "different samples: only A has 'c'; only B has 'd'"),
        (lambda: counted(6), "different labels .*names"),
        (lambda: counted(ignore=[0, 255]), r"different labels \(ignore: \(255,\) against \(0, 255\)"),
        (lambda: counted(ids="acb"), "different truth in the samples 'b', 'c'"),
        (lambda: counted(ids=None), "no counts per sample"),
        (lambda: counted().scores(), "not a Scores"),
    ],
)
def test_unlike_runs_are_refused(other, message):
    with pytest.raises((ValueError, TypeError), match=message):
        segscore.compare(counted(), other())


def test_compare_needs_one_number_and_enough_draws():
    with pytest.raises(ValueError, match="at least 20,000 resamples"):
        segscore.compare(counted(), counted(), level=0.9999)
    with pytest.raises(ValueError, match="headline score"):
        segscore.compare(counted(), counted(), "iou")
    with pytest.raises(ValueError, match="mcc is undefined"):
        segscore.compare(counted(), counted(pred=0 * PRED), "mcc")


def test_predictions_may_be_stored_differently():
    raw = counted(Labels(5, pred_map={10 + k: k for k in range(5)}), pred=PRED + 10)
    result = segscore.compare(counted(), raw)
    assert result.difference == 0
    assert "prediction: index (A) and raw (B)" in str(result)
