"""Scores per sample, and the book-keeping of ids."""

import copy
import pickle
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segscore
from segscore import Labels, SampleScores
from segscore.storage import sample_log
from segscore.storage.accumulator import state_of
from segscore.storage.columns import with_counts
from tests.helpers.backends import host
from tests.helpers.needs import need
from tests.helpers.runs import POLICIES, PRED, TRUTH, counted, from_rows, random_masks

LABELS = Labels(6, groups={"low": [0, 1, 2], "odd": [1, 3, 5]})


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sample_log, "_BLOCK_CELLS", 50)


def nanmean(values, axis=None):
    with warnings.catch_warnings(action="ignore"):
        return np.nanmean(values, axis)


def plain_iou(truth, pred, sets, absent):
    """Samples by sets of classes, as the values enter a mean."""
    table = np.full((len(truth), len(sets)), np.nan)
    for (row, column), _ in np.ndenumerate(table):
        kept = truth[row] != 255
        t, p = (np.isin(side[row][kept], sets[column]) for side in (truth, pred))
        if t.any() or (p.any() and absent != "skip-empty-truth"):
            table[row, column] = (t & p).sum() / (t | p).sum()
        elif kept.any():
            table[row, column] = {"zero": 0, "one": 1}.get(absent, np.nan)
    return table


def test_the_fixture(backend):
    counts = backend.count(5, ignore=255, truth=TRUTH, pred=PRED, ids=["a", "b", "c"])
    samples = counts.sample_scores()
    means = [
        *(samples.mean("iou", first=first) for first in ("classes", "samples", None)),
        samples.mean("dice", first="classes"),
        counts.sample_scores("skip-empty-truth").mean("iou", first="classes"),
    ]
    assert means == pytest.approx([0.534921, 0.455258, 0.508036, 0.630087, 0.677381], abs=5e-7)
    assert type(samples.iou) is type(counts.matrix)
    assert_allclose(host(samples.precision)[0], [1, 0.75, np.nan, 0, np.nan])
    assert_allclose(host(samples.recall)[0], [0.75, 0.75, np.nan, np.nan, np.nan])
    assert_array_equal(host(samples.support)[0], [4, 4, 0, 0, 0])
    assert samples.worst(2) == [("b", pytest.approx(0.404762, abs=1e-6)), ("a", pytest.approx(0.45))]
    assert samples.worst_mean("iou", first="samples", percent=1) == pytest.approx((5 / 7 + 0 + 0.5 + 0) / 4)
    assert counts.interval() == counted().interval()


@pytest.mark.parametrize("absent", POLICIES)
@pytest.mark.parametrize("subject", ["classes", "some classes", "groups"])
def test_against_plain_numpy(library, small_blocks, absent, subject):
    truth, pred = random_masks(1)
    truth[3], truth[:, 0, 0], pred[:, 1, 1] = 255, 255, 255
    table = state_of(counted(LABELS, truth, pred, range(12))).scored_samples()
    assert len(table.blocks) > 2
    table = table._replace(blocks=[with_counts(block, library) for block in table.blocks])
    samples, sets = SampleScores(table, absent, [1, 4] if subject == "some classes" else None), range(6)
    if subject == "groups":
        samples, sets = samples.groups, list(LABELS.groups.values())
    assert_allclose(np.asarray(samples.iou), plain_iou(truth, pred, sets, "skip"))
    values = plain_iou(truth, pred, sets, absent)
    if subject == "some classes":
        values[:, [0, 2, 3, 5]] = np.nan
    assert_allclose(np.asarray(samples.per_sample()), nanmean(values, 1))
    assert_allclose(np.asarray(samples.per_class()), nanmean(values, 0))
    assert 3 not in dict(samples.worst(12))

    def lowest(scores, percent):
        defined = np.sort(scores[~np.isnan(scores)])
        return nanmean(defined[: max(1, percent * len(defined) // 100)])

    for percent in (1, 30, 100):
        expected = {
            "classes": lowest(nanmean(values, 1), percent),
            "samples": nanmean([lowest(column, percent) for column in values.T]),
            None: lowest(values, percent),
        }
        assert {f: samples.worst_mean("iou", first=f, percent=percent) for f in expected} == pytest.approx(
            expected
        )
    assert {first: samples.mean("iou", first=first) for first in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("percent", "kept"), [(0.7, 7), (29, 290), (57, 570), (0.19, 1)])
def test_the_worst_share_is_not_lost_to_rounding(percent, kept):
    rows = np.column_stack([np.arange(1000), np.full((1000, 2), 1000)])
    mean = from_rows(rows).sample_scores().worst_mean("recall", first="classes", percent=percent)
    assert mean == pytest.approx((kept - 1) / 2000)


@pytest.mark.parametrize("seed", range(3))
def test_torchmetrics_and_monai_agree(seed):
    torch, tm, monai = need("torch"), need("torchmetrics.segmentation"), need("monai.metrics")
    truth, pred = map(torch.from_numpy, random_masks(seed))
    counts = counted(6, truth, pred, torch.arange(12))
    skip, known = counts.sample_scores(), counts.sample_scores("skip-empty-truth")
    organs = counts.sample_scores("skip-empty-truth", mean_over=range(1, 6))
    hot = [torch.nn.functional.one_hot(side, 6).movedim(-1, 1) for side in (pred, truth)]

    def from_monai(metric):
        metric(*hot)
        return metric.aggregate()

    pairs = [
        (skip.mean("iou", first=None), tm.MeanIoU(6, input_format="index")(pred, truth)),
        (skip.per_class("iou"), tm.MeanIoU(6, per_class=True, input_format="index")(pred, truth)),
        (
            skip.mean("dice", first="classes"),
            tm.DiceScore(6, average="macro", input_format="index")(pred, truth),
        ),
        (known.mean("iou", first="classes"), from_monai(monai.MeanIoU())),
        (known.per_class("dice"), from_monai(monai.DiceMetric(reduction="mean_batch"))),
        (organs.mean("dice", first="classes"), from_monai(monai.DiceMetric(include_background=False))),
        (
            counts.sample_scores("one").mean("dice", first=None),
            from_monai(monai.DiceMetric(ignore_empty=False)),
        ),
    ]
    for ours, theirs in pairs:
        assert_allclose(np.asarray(ours), theirs.numpy(), rtol=1e-5)


def test_a_benchmarks_policy_is_not_inherited():
    assert counted(Labels(5, absent="zero")).sample_scores().mean("iou", first="classes") == pytest.approx(
        0.534921, abs=1e-6
    )


def test_samples_survive_adding_copying_and_saving(small_blocks, tmp_path):
    truth, pred = random_masks(2)
    ids, weights = [*range(6), *"abcdef"], np.where(np.arange(12) == 7, 0.5, 1)[:, None, None]
    whole = counted(LABELS, truth, pred, ids, weights=weights).sample_scores()
    cuts = {(0, 1): None, (1, 7): None, (7, 8): 0.5, (8, 8): None, (8, 9): None, (9, 12): None}
    total = sum(counted(LABELS, truth[a:b], pred[a:b], ids[a:b], weights=w) for (a, b), w in cuts.items())
    total.save(tmp_path / "run")
    copies = (
        total.to_host(),
        copy.deepcopy(total),
        pickle.loads(pickle.dumps(total)),
        segscore.load(tmp_path / "run"),
    )
    for counts in (total, *copies):
        samples = counts.sample_scores()
        assert samples.ids == ids
        np.testing.assert_equal((samples.support, samples.groups.dice), (whole.support, whole.groups.dice))


def test_sample_scores_do_not_change_with_later_updates():
    counts = counted()
    samples = counts.sample_scores()
    counts.update(truth=TRUTH, pred=TRUTH, ids=[1, 2, 3])
    assert (samples.ids, len(samples.iou), len(counts.sample_scores().iou)) == (["a", "b", "c"], 3, 6)


def test_counts_past_32_bits_stay_exact():
    counts = counted(2, [[0], [1]], [[0], [1]], "ab", weights=np.array([[2**31], [3]]))
    assert counts.sample_scores().support.tolist() == [[2**31, 0], [0, 3]]


@pytest.mark.parametrize("ids", [["x", "b", "y"], ["x", "x", "y"]])
def test_a_repeated_id_changes_nothing(ids):
    counts = counted()
    with pytest.raises(ValueError, match=rf"twice: '{ids[1]}'; .*a DistributedSampler pads"):
        counts.update(truth=TRUTH, pred=PRED, ids=ids)
    with pytest.raises(ValueError, match="holds the value 7"):
        counts.update(truth=TRUTH, pred=PRED * 0 + 7, ids=["x", "y", "z"])
    assert_array_equal(counts.matrix, counted().matrix)
    counts.update(truth=TRUTH, pred=PRED, ids=["x", "y", "z"])
    assert counts.sample_scores().ids == list("abcxyz")


def test_runs_that_share_ids_merge_only_on_request():
    a, b = counted(), counted(ids="cde")
    with pytest.raises(ValueError, match=r"twice: 'c'; .*without_samples"):
        a += b
    assert a.sample_scores().ids == list("abc")
    merged = a.without_samples() + b.without_samples()
    assert_array_equal(merged.matrix, 2 * a.matrix)
    with pytest.raises(ValueError, match="dropped"):
        merged.sample_scores()


def test_every_update_needs_ids_until_a_reset():
    counts = counted()
    counts.update(truth=TRUTH, pred=PRED)
    for read in (counts.sample_scores, counts.interval, (counted() + counted(ids=None)).sample_scores):
        with pytest.raises(ValueError, match="pass ids= to every update"):
            read()
    counts.reset()
    counts.update(truth=TRUTH, pred=PRED, ids=list("abc"))
    assert counts.sample_scores().ids == list("abc")


def test_a_bad_label_on_a_device_spoils_the_samples_too(backend):
    with pytest.raises(ValueError, match="value 9"):
        backend.count(2, truth=[[0], [9]], pred=[[0], [0]], ids=[0, 1]).sample_scores()


def test_ids_are_compared_by_value():
    torch = need("torch")
    counts = counted(ids=[np.int64(1), torch.tensor(2), Path("p")])
    assert [(type(each), each) for each in counts.sample_scores().ids] == [(int, 1), (int, 2), (str, "p")]
    for again in (torch.tensor([1]), np.array([2]), np.array(["p"])):
        with pytest.raises(ValueError, match="twice"):
            counts.update(truth=[0], pred=[0], ids=again)


@pytest.mark.parametrize("ids", ["abc", 3, {"a", "b", "c"}, [0.5, 1, 2], [None, 1, 2], np.array(3)])
def test_what_is_no_list_of_ids(ids):
    with pytest.raises(TypeError, match=r"one id per sample|string or an integer"):
        segscore.ConfusionMatrix(5).update(truth=TRUTH, pred=PRED, ids=ids)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: segscore.ConfusionMatrix(2).sample_scores(), "no pixel was scored"),
        (lambda: counted(2, [255], [0], "a").sample_scores(), "no pixel was scored"),
        (lambda: counted().sample_scores("none"), "absent must be"),
        (lambda: counted().sample_scores().mean("miou", first=None), "one of 'iou'"),
        (lambda: counted().sample_scores().mean("iou", first="images"), "first must be"),
        (lambda: counted().sample_scores().worst(-1), "negative"),
        (lambda: counted().sample_scores().worst_mean("iou", first=None, percent=0), "percent"),
        (lambda: counted().sample_scores().groups, "no groups"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_large_table_is_never_copied_whole(tmp_path):
    truth, counts = np.arange(100).reshape(100, 1), segscore.ConfusionMatrix(150)
    counts.update(truth=truth, pred=truth, ids=range(-100, 0))
    tracemalloc.start()
    try:
        for first in range(0, 20_000, 100):
            counts.update(truth=truth, pred=truth, ids=range(first, first + 100))
        assert (counts.to_host() + segscore.ConfusionMatrix(150)).sample_scores().mean(
            "dice", first="classes"
        ) == 1
        counts.save(tmp_path / "run")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * 20_000 * 450 * 4
