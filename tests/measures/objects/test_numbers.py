"""The four measures of objects against worked examples, and against sets of pixels."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import InstanceIoU, Lesions, Objects, Panoptic
from segscore.measures.objects import tally
from segscore.measures.stretches import ends_of_runs, painted_runs
from tests.helpers import objects as oracle
from tests.helpers.backends import fenced
from tests.helpers.strategies import arranged, generators, layouts
from tests.helpers.surfaces import cases

GROUPS = {"all": [1, 2, 3], "some": [0, 2]}
LABELS = Labels(4, oracle.VOID, groups=GROUPS)
REGIONS = [[0], [1], [2], [3], *GROUPS.values()]
shapes = st.sampled_from([(30,), (9, 11), (3, 70), (20, 13), (5, 6, 7), (2, 1, 130)])
ID_DTYPES = st.sampled_from(["i1", "u1", "i2", ">u2", "i4", "u4", "f2", "f4", "i8", "u8", "f8"])


def measured(measure, truth, pred, true_ids=None, pred_ids=None, labels=LABELS, **more):
    """Of one sample."""
    ids = {"truth_instances": true_ids, "pred_instances": pred_ids}
    ids = {
        name: fenced(np.asarray(each)[None], at_end=True) for name, each in ids.items() if each is not None
    }
    counts = ConfusionMatrix(labels, measures=[measure])
    counts.update(truth=np.asarray(truth)[None], pred=np.asarray(pred)[None], **ids, **more)
    return counts


def counts_of(counts, threshold=0):
    """TP, FP, FN and the sum of the IoUs, for each class and group."""
    rows = []
    for scores in (counts.scores(), counts.scores().groups):
        hits, false, missed = (scores.objects[name][threshold] for name in ("tp", "fp", "fn"))
        sums = scores._counts.columns[f"matched_iou@{scores.objects['iou'][threshold]}"]
        rows += zip(hits, false, missed, sums, strict=True)
    return rows


def words(text):
    return np.array(text.split(), int)


@pytest.mark.parametrize(
    ("truth", "pred", "rule", "pq"),
    [
        ("11 11 11 11 12 12 20 20 20 20", "11 11 11 12 12 20 20 20 20 20", "coco", 0.5875),
        ("11 11 11 11 20 20 20 20", "11 11 20 20 20 20 20 20", "coco", 1 / 3),
        ("11 11 0 0 0 0 0 20 20 20", "11 11 11 11 11 12 12 12 20 20", "coco", 5 / 6),
        ("11 11 0 0 0 0 0 20 20 20", "11 11 11 11 11 12 12 12 20 20", "kitti", 2 / 3),
        ("11 11 11 11 20 20", "11 0 0 0 20 20", "coco", 0.5),
        ("11 11 19 19 19 19 20 20", "11 11 12 12 13 13 20 20", "coco", 1),
    ],
)
def test_worked_examples_of_panoptic_quality(truth, pred, rule, pq):
    truth, pred = words(truth), words(pred)
    given = truth // 10, pred // 10, np.where(truth == 19, -1, truth), pred
    scores = measured(Panoptic([1], rule, 0), *given, Labels(3, ignore=0)).scores()
    assert scores.mean_pq == pytest.approx(pq)
    assert [scores.things_pq, scores.stuff_pq] == scores.pq[1:].tolist()
    assert_allclose(scores.sq * scores.rq, scores.pq)


@pytest.mark.parametrize(
    ("truth", "pred", "threshold", "counts", "aji"),
    [
        ("1 1 1 1 0 0", "1 1 0 0 0 0", 0.5, (1, 0, 0), 0.5),
        ("1 1 1 1 0", "1 1 2 2 0", 0.5, (1, 1, 0), 1 / 3),
        ("1 1 1 1 1 1 1 1 2 2 0", "1 1 2 2 2 2 2 2 2 2 0", 0.2, (2, 0, 0), 0.4),
        ("1 1 1 2 2 0 0", "1 1 1 1 1 0 2", 0.5, (1, 1, 1), 5 / 11),
    ],
)
def test_worked_examples_of_matching(truth, pred, threshold, counts, aji):
    truth, pred, (hits, false, missed) = words(truth), words(pred), counts
    run = measured(Objects(threshold), truth > 0, pred > 0, truth, pred)
    assert counts_of(run)[1][:3] == counts
    assert run.sample_scores().aji[0, 1] == pytest.approx(aji)
    scores = run.scores()
    assert (scores.mean_object_accuracy, scores.mean_object_f1) == (
        hits / sum(counts),
        2 * hits / (hits + sum(counts)),
    )
    assert (scores.mean_object_precision, scores.mean_object_recall) == (
        hits / (hits + false),
        hits / (hits + missed),
    )


def test_the_worked_example_of_lesions():
    truth, pred = np.zeros((2, 30, 8, 8), np.uint8)
    truth[0:4, :4, :4] = truth[8:12, :4, :4] = truth[28, 7, 7] = pred[0:4, :4, :4] = pred[20, 0, 0] = 1
    counts = measured(Lesions(), truth, pred, labels=3, spacing=(1, 1, 1))
    ps = counts.sample_scores()
    np.testing.assert_equal([ps.lesion_dice[0], ps.lesion_f1[0]], [[np.nan, 1 / 3, 1], [np.nan, 2 / 3, 1]])
    assert (ps.lesion_hd95[0, 1], ps.unit("lesion_hd95")) == ((8 + 374) / 2, "mm")
    assert ps.mean("lesion_dice", first="samples") == pytest.approx(2 / 3)
    assert counts.scores().to_dict()["lesions"] == {
        "tp": [None, 1, 0],
        "fp": [None, 1, 0],
        "fn": [None, 0, 0],
    }


@settings(max_examples=200)
@given(generators, shapes, st.sampled_from(["ids", "components", "true ids", "predicted ids"]), st.data())
def test_objects_against_sets_of_pixels(rng, shape, source, data):
    truth, pred, *ids = oracle.instances(rng, shape, 4)
    assume((truth != oracle.VOID).any())
    has_ids = {"ids": (1, 1), "components": (0, 0), "true ids": (1, 0), "predicted ids": (0, 1)}[source]
    given = [
        arranged(each.astype(data.draw(ID_DTYPES)), data.draw(layouts)) if has else None
        for each, has in zip(ids, has_ids, strict=True)
    ]
    least, thresholds = data.draw(st.sampled_from([0, 3])), (0.1, 0.5, 0.75)
    labels = (arranged(side, data.draw(layouts)) for side in (truth, pred))
    counts = measured(Objects(thresholds, source != "ids", least), *labels, *given)
    ps = counts.sample_scores()
    for place, (region, aji) in enumerate(zip(REGIONS, [*ps.aji[0], *ps.groups.aji[0]], strict=True)):
        if region == [0] and source != "ids":  # It has no components, and so no scores.
            assert np.isnan([*counts_of(counts)[place], aji]).all()
            continue
        sides = []
        for side, own, has in zip(
            (truth, np.where(truth == oracle.VOID, 0xFF, pred)), ids, has_ids, strict=True
        ):
            inside = np.isin(side, region) & (side > 0)
            found = (
                oracle.masks_of(side, own, region)
                if has
                else oracle.masks_of(inside, oracle.components(inside), [True])
            )
            sides.append([mask for (_, number), mask in found.items() if number and len(mask) >= least])
        for k, threshold in enumerate(thresholds):
            assert_allclose(counts_of(counts, k)[place], oracle.matching(*sides, threshold))
        if (expected := oracle.aji(*sides)) is not None:
            assert_allclose(aji, expected)


@pytest.mark.parametrize(("rule", "least"), [("coco", 0), ("kitti", 0), ("kitti", 4)])
@settings(max_examples=100)
@given(generators, shapes, layouts)
def test_panoptic_against_sets_of_pixels(rule, least, rng, shape, layout):
    truth, pred, true_ids, pred_ids = oracle.instances(rng, shape, 4)
    assume((truth != oracle.VOID).any())
    given = truth, pred, np.where((true_ids < 3) & (rule == "coco"), -1, true_ids), pred_ids - 5
    counts = measured(Panoptic([1, 2], rule, least), *(arranged(each, layout) for each in given))
    assert_allclose(
        counts_of(counts), [oracle.panoptic(*given, region, [1, 2], rule, least) for region in REGIONS]
    )


@settings(max_examples=100)
@given(generators, shapes)
def test_instance_iou_against_sets_of_pixels(rng, shape):
    truth, pred, ids, _ = oracle.instances(rng, shape, 4)
    assume((truth != oracle.VOID).any())
    sizes, ids = {1: 3.5, 2: 20, 3: 7}, np.where(ids == 2, -1, ids)
    scores = measured(InstanceIoU(sizes), truth, pred, ids).scores()
    for region, found in zip(REGIONS, [*scores.iiou, *scores.groups.iiou], strict=True):
        predicted = set(np.flatnonzero(np.isin(pred, region)).tolist())
        true = {
            key: mask
            for key, mask in oracle.masks_of(truth, ids, region).items()
            if key[1] != -1 and 0 not in region
        }
        hits = sum(sizes[label] * len(mask & predicted) / len(mask) for (label, _), mask in true.items())
        union = (
            sum(sizes[label] for label, _ in true)
            + (np.isin(pred, region) & ~np.isin(truth, [*region, oracle.VOID])).sum()
        )
        assert_allclose(found, hits / union if union and 0 not in region else np.nan)


@settings(max_examples=120)
@given(cases(classes=4), st.sampled_from([0, 1, 3]), st.sampled_from([0, 6]), layouts)
def test_lesions_against_scipy(case, dilation, least, layout):
    truth, pred, spacing = case
    ps = measured(Lesions(dilation, least), arranged(truth, layout), pred, spacing=spacing).sample_scores()
    found = np.hstack(
        [[getattr(own, f"lesion_{name}")[0] for name in ("dice", "hd95", "f1")] for own in (ps, ps.groups)]
    )
    for region, mine in zip(REGIONS[1:], found.T[1:], strict=True):
        masks = (np.isin(side, region) & (side > 0) for side in (truth, pred))
        assert_allclose(mine, oracle.lesion_scores(*masks, spacing, dilation, least), rtol=1e-9)


@pytest.mark.parametrize("measure", [Objects([0.1, 0.5]), Panoptic([1, 2]), InstanceIoU({1: 5, 2: 9})])
@settings(max_examples=40)
@given(generators, shapes)
def test_renumbering_changes_nothing(measure, rng, shape):
    truth, pred, *ids = oracle.instances(rng, shape, 4, void=False)
    others = [np.append(0, rng.integers(-(2**63), 2**63, 20))[each] for each in ids]
    first, second = (measured(measure, truth, pred, *each).sample_scores() for each in (ids, others))
    np.testing.assert_equal(first._samples.blocks, second._samples.blocks)


@pytest.mark.parametrize("many_keys", [1000, 10**9])
def test_noise_on_several_threads_is_sorted_or_grows_the_tables(monkeypatch, many_keys):
    monkeypatch.setattr(tally, "_MANY_KEYS", many_keys)
    monkeypatch.setattr(tally, "_SLAB_PIXELS", 7000)
    segscore.set_num_threads(3)
    rng = np.random.default_rng(0)
    true_ids = rng.integers(1, 9000, (300, 301))
    pred_ids = np.where(rng.random(true_ids.shape) < 0.8, true_ids, rng.integers(1, 9000, true_ids.shape))
    found = (
        measured(Objects(0.7), true_ids > 0, pred_ids > 0, true_ids << 40, pred_ids.astype("u2"))
        .scores()
        .objects
    )
    true, predicted, shared = (
        np.bincount(each.ravel(), minlength=9000)
        for each in (true_ids, pred_ids, true_ids[true_ids == pred_ids])
    )
    hits = np.count_nonzero((shared > 0) & (shared / np.maximum(true + predicted - shared, 1) >= 0.7))
    assert [found[name][0, 1] for name in ("tp", "fn")] == [hits, np.count_nonzero(true) - hits]
    binary = rng.random((2, 60, 50, 40)) < 0.08
    found = measured(Objects(components=True), *binary).scores().objects
    assert [found["tp"][0, 1] + found[name][0, 1] for name in ("fn", "fp")] == [
        oracle.components(side).max() for side in binary
    ]


def test_memory_follows_neither_the_ids_nor_the_product_of_the_counts():
    ids = np.arange(1, 40_001).repeat(4).reshape(400, 400) << 45
    measured(Objects(), ids > 0, ids > 0, ids, ids)
    tracemalloc.start()
    scores = measured(Objects(), ids > 0, ids > 0, ids, np.roll(ids, 1)).scores()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scores.objects["tp"][0, 1], peak < 60e6) == (40_000, True)


def test_split_and_merged_objects():
    truth = words("1 1 1 1 1 1 0 2 2 3 3 4 4 0 5 5 5 5 5 5 5 5 5 5 5 5 0 6 6")
    pred = words("1 1 1 2 2 2 0 3 3 3 3 3 3 0 4 4 4 4 4 4 4 4 4 4 4 5 0 0 0")
    scores = measured(Objects(), truth > 0, pred > 0, truth, pred).scores()
    assert [scores.objects[name].tolist()[1] for name in ("split", "merged")] == [1, 3]
    assert ["1", "0.5", "6", "5", "2", "4", "3", "1", "3"] in map(str.split, str(scores).splitlines())


def test_a_score_is_the_mean_over_the_thresholds():
    truth, pred = words("1 1 1 1 1 0 2"), words("1 1 1 0 0 0 2")
    counts = measured(Objects(np.arange(0.5, 1, 0.05)), truth > 0, pred > 0, truth, pred)
    assert counts.scores().objects["tp"][:, 1].tolist() == [2] * 3 + [1] * 7
    assert counts.scores().mean_object_accuracy == pytest.approx(0.3 + 0.7 / 3)
    assert counts.sample_scores().objects["fn"][:, 0, 1].tolist() == [0] * 3 + [1] * 7


def test_absent_classes_go_by_their_objects():
    """Class 2 has only a crowd, and a prediction that lies on it."""
    given = words("0 1 1 2 2"), words("0 1 1 2 2"), words("0 1 1 -1 -1"), words("0 1 1 1 1")
    counts = measured(Panoptic([1, 2]), *given, 4)
    assert [counts.scores(policy).mean_pq for policy in ("skip", "zero")] == [1, 0.5]
    assert counts.scores("zero").things_pq == 0.5
    counts = measured(InstanceIoU({1: 4, 3: 4}), *given, 4)
    assert [counts.scores(policy).mean_iiou for policy in ("skip", "zero")] == [1, 0.5]


@pytest.mark.parametrize(
    ("measure", "ids", "message"),
    [
        (
            Objects(),
            [[1, 2], None],
            r"the prediction has no ids.*pred_instances=.*Objects\(components=True\)",
        ),
        (Panoptic([1]), [None, [1, 2]], "the truth has no ids"),
        (InstanceIoU({1: 2}), [None, None], "the truth has no ids"),
        (Objects(), [[1, 2, 3], [1, 2]], r"truth_instances has the shape \(1, 3\)"),
        (Objects(), [[1, 2], [1, 0.5]], "whole numbers, but the prediction holds 0.5"),
        (Objects(), [[1, np.nan], [1, 2]], "whole numbers, but the truth holds nan"),
        (Lesions(), [[1, 2], [1, 2]], "for a measure such as Objects"),
        (
            Panoptic([1, 2], "cityscapes"),
            [[26001, 26001], [1, 2]],
            "the object 26001 of the truth has two classes",
        ),
    ],
)
def test_bad_ids(measure, ids, message):
    with pytest.raises(ValueError, match=message):
        measured(measure, [1, 2], [1, 2], *ids)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Objects(0)], "above 0 and at most 1"),
        (lambda: [Objects([0.5, 50])], "above 0 and at most 1"),
        (lambda: [Objects(min_size=-1)], "whole number of pixels"),
        (lambda: [Panoptic([1], "ade")], "the rule is one of"),
        (lambda: [Panoptic(["tram"])], "no class is named 'tram'"),
        (lambda: [Panoptic()], "needs its things"),
        (lambda: [InstanceIoU()], "needs its sizes"),
        (lambda: [InstanceIoU({1: 0})], "positive numbers"),
        (lambda: [Lesions(1.5)], "a whole number"),
        (lambda: [Objects(0.7), Panoptic([1])], "give the same scores"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        ConfusionMatrix(3, measures=make())


@pytest.mark.parametrize("pixels", [0, 1, 64, 65, 66, 128, 129, 1000, 4097, 9000])
def test_the_ends_of_runs_restore_the_images(pixels):
    rng = np.random.default_rng(pixels)
    images = [np.cumsum(rng.random(pixels) < 0.05).astype(dtype) for dtype in ("u1", ">u2", "f4", "i8")]
    for each in images:
        ends = ends_of_runs(fenced(each, at_end=True))
        assert len(ends) <= 64 + pixels // 10
        assert np.repeat(each[ends], np.diff(ends, prepend=-1)).tolist() == each.tolist()
        assert painted_runs(each[ends], ends).tolist() == each.tolist()
