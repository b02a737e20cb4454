"""`SegmentationScore` beyond the pooled matrix, against the accumulators that it wraps."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest

import segscore
from segscore.measures import Boundary, InstanceIoU, Lesions, Objects, Panoptic, Surface, Volume
from segscore.scoring.catalogue import CATALOGUE, OF_BINS, PER_CLASS, class_mean
from tests.helpers.needs import need
from tests.integrations.recipes import names_in_pickle
from tests.integrations.test_torchmetrics import through_a_checkpoint

torch, torchmetrics = need("torch"), need("torchmetrics")
SegmentationScore = need("segscore.integrations.torchmetrics").SegmentationScore

NAMES = ["air", "liver", "tumour", "unseen"]
LABELS = segscore.Labels(NAMES, ignore=255, groups={"organ": [1, 2], "all": [0, 1, 2]})
MEASURES = {
    type(each).__name__: each
    for each in (
        *(Volume(), Surface(1.5), Boundary(width=1), Lesions(1, 0)),
        *(Objects(), Panoptic([1, 2]), InstanceIoU({1: 9, 2: 20})),
    )
}

_random = torch.Generator().manual_seed(0)
_coarse = torch.randn(5, 4, 3, 4, generator=_random).repeat_interleave(3, 2).repeat_interleave(3, 3)
_coarse[:, 3] = _coarse[0, 2] = -9
LOGITS = _coarse + 0.4 * torch.randn(_coarse.shape, generator=_random)
MASKS, PRED, TRUTH = _coarse > 0, LOGITS.argmax(1), _coarse.argmax(1)
TRUTH[1:, 0, :2] = 255
INSTANCES = (1 + torch.arange(12) // 6).expand(5, 9, 12)
SPACING = torch.tensor([[1.0 + k, 0.5] for k in range(5)])
IDS = list("abcde")
BATCHES = [0, 1], [2], [3, 4]


def arguments(samples, target=TRUTH, named=True):
    """All that a loop may pass, whichever score it wants."""
    return {
        "preds": LOGITS[samples],
        "target": target[samples],
        "ids": [IDS[k] for k in samples] if named else None,
        "spacing": SPACING[samples],
        "truth_instances": INSTANCES[samples],
        "pred_instances": INSTANCES[samples],
    }


def fed(metric, batches=BATCHES, **options):
    for samples in batches:
        metric.update(**arguments(samples, **options))
    return metric


@cache
def counted(measure=None, count=5, multilabel=False):
    """The first samples, in one update of an accumulator."""
    given = {"logits": LOGITS[:count], "ids": IDS[:count], "spacing": SPACING[:count] if measure else None}
    measures = [MEASURES[measure]] if measure else []
    if multilabel:
        counts = segscore.MultiLabel(NAMES, measures=measures)
        counts.update(truth=MASKS[:count], threshold=0, **given)
        return counts
    if measure in ("Objects", "Panoptic", "InstanceIoU"):
        given |= {"truth_instances": INSTANCES[:count], "pred_instances": INSTANCES[:count]}
    counts = segscore.ConfusionMatrix(LABELS, measures=measures)
    counts.update(truth=TRUTH[:count], **given)
    return counts


def close(found, expected):
    assert found.dtype == torch.float64
    np.testing.assert_allclose(found.numpy(), np.asarray(expected, np.float64), rtol=1e-12, strict=True)


def names_and_values(row, counts):
    """Each name that a per-class score goes by, with its value from the accumulator's own results."""
    mean = class_mean(row).name
    for prefix in ("", "group_") if counts.labels.groups else ("",):
        pooled, cases = (
            each.groups if prefix else each for each in (counts.scores(), counts.sample_scores())
        )
        is_case = row.keeps_absent | ~np.isnan(np.asarray(cases.dice))  # A class in neither input is no case.
        values = np.where(is_case, getattr(cases, row.name), np.nan)
        with np.errstate(invalid="ignore"):
            by_class = np.nansum(values, axis=0) / (values == values).sum(axis=0)
        by_sample = cases.mean(row.name, first="classes")
        yield f"{prefix}sample_{row.name}", by_class
        yield f"{prefix}sample_{mean}", by_sample
        yield f"{prefix}mean_sample_{row.name}", cases.mean(row.name, first="samples")
        yield prefix + row.name, getattr(pooled, row.name) if row.is_pooled else by_class
        yield prefix + mean, getattr(pooled, mean) if row.is_pooled else by_sample


@pytest.mark.parametrize("row", PER_CLASS.values(), ids=PER_CLASS)
def test_every_score_per_class_under_every_name(row):
    first = dict(names_and_values(row, counted(row.measure, 2)))
    for k, (name, expected) in enumerate(names_and_values(row, counted(row.measure))):
        metric = SegmentationScore(LABELS, name, measures=MEASURES.get(row.measure))
        close(metric(**arguments(BATCHES[0], named=k % 2)), first[name])
        close(fed(metric, BATCHES[1:], named=k % 2).compute(), expected)


@pytest.mark.parametrize("name", [name for name in CATALOGUE if CATALOGUE[name].among])
def test_things_and_stuff(name):
    metric = SegmentationScore(LABELS, name, measures=MEASURES["Panoptic"])
    close(fed(metric).compute(), getattr(counted("Panoptic").scores(), name))


@pytest.mark.parametrize("score", ["iou", "dice", "specificity", "hd95", "truth_volume", "boundary_iou"])
def test_channels(score):
    row = PER_CLASS[score]
    first = dict(names_and_values(row, counted(row.measure, 2, True)))
    for name, expected in names_and_values(row, counted(row.measure, 5, True)):
        metric = SegmentationScore(
            NAMES, name, multilabel=True, threshold=0, measures=MEASURES.get(row.measure)
        )
        close(metric(**arguments(BATCHES[0], MASKS)), first[name])
        close(fed(metric, BATCHES[1:], target=MASKS).compute(), expected)


def test_channels_equal_torchmetrics_with_masks_last_or_thresholds_of_their_own():
    target = MASKS.long().masked_fill((TRUTH == 255)[:, None], 255)
    cuts = [0, 0.5, -0.5, 0]
    pred = (torch.tensor(cuts)[:, None, None] < LOGITS).long()
    rival = torchmetrics.classification.MultilabelF1Score(4, average="micro", ignore_index=255)
    options = {"multilabel": True, "ignore": 255}
    for found in (
        SegmentationScore(4, "micro_dice", threshold=cuts, **options)(LOGITS, target),
        SegmentationScore(4, "micro_dice", axis=-1, **options)(pred.movedim(1, -1), target.movedim(1, -1)),
    ):
        assert float(found) == pytest.approx(float(rival(pred, target)), rel=1e-6)


@pytest.mark.parametrize("name", OF_BINS["Curves"])
def test_curves(name):
    for target, options in ((TRUTH, {"ignore": 255}), (MASKS, {"multilabel": True})):
        metric = SegmentationScore(NAMES, name, mean_over=[1, 2], **options)
        curves = segscore.Curves(NAMES, **options)
        curves.update(truth=target[:2], logits=LOGITS[:2])
        close(metric(**arguments([0, 1], target)), getattr(curves.scores([1, 2]), name))
        curves.update(truth=target[2:], logits=LOGITS[2:])
        close(fed(metric, BATCHES[1:], target=target).compute(), getattr(curves.scores([1, 2]), name))


def test_one_score_per_pixel_equals_torchmetrics():
    scores, target = LOGITS[:, 1].half(), MASKS[:, 1].long()
    expected = float(torchmetrics.functional.classification.binary_auroc(scores.double(), target))
    for shaped in (scores, scores[:, None]):
        assert float(SegmentationScore(1, "auroc")(shaped, target)) == pytest.approx(expected, abs=1e-6)


def test_a_crowded_batch_is_nan_and_still_counts():
    metric, target = SegmentationScore(1, "mean_auroc"), torch.tensor([0, 1, 0, 1])
    assert metric(1000 + torch.tensor([1, 2, 3, 4]) / 1000, target).isnan()
    with pytest.raises(ValueError, match=r"too crowded.*pass preds=preds - 1000"):
        metric.compute()
    assert metric(target.repeat(99).float(), target.repeat(99)) == 1
    assert metric.counts().scores().support == 200


def test_calibration():
    expected = segscore.Calibration(LABELS, 7)
    expected.update(truth=TRUTH, logits=LOGITS)
    close(fed(SegmentationScore(LABELS, "ece", bins=7)).compute(), expected.scores().ece)
    found = SegmentationScore(LABELS, "ece", bins=7, probabilities=True)(LOGITS.softmax(1), TRUTH)
    assert float(found) == pytest.approx(expected.scores().ece, abs=1e-5)


@pytest.mark.parametrize("name", ["sample_mean_dice", "hd95", "group_iou", "mean_auroc", "ece"])
def test_a_batch_of_void_is_nan_but_an_epoch_of_it_is_an_error(name):
    metric = SegmentationScore(LABELS, name)
    step = metric(LOGITS, torch.full_like(TRUTH, 255), spacing=SPACING)
    with pytest.raises(ValueError, match="no pixel was scored"):
        metric.compute()
    assert step.isnan().all()
    close(fed(metric).compute(), fed(SegmentationScore(LABELS, name)).compute())


def test_by_name_has_the_classes_that_can_have_a_value():
    dice = fed(SegmentationScore(LABELS, "dice", by_name=True)).compute()
    assert list(dice) == [f"dice_{name}" for name in NAMES]
    close(torch.stack(list(dice.values())), counted().scores().dice)
    groups = fed(SegmentationScore(LABELS, "group_iou", by_name=True)).compute()
    assert float(groups["group_iou_organ"]) == counted().scores().groups.iou[0]
    distances = fed(SegmentationScore(LABELS, "hd95", mean_over=["liver"], by_name=True)).compute()
    assert distances == {
        "hd95_liver": pytest.approx(np.nanmean(counted("Surface").sample_scores().hd95[:, 1]))
    }


def test_lists_of_samples_of_different_sizes():
    preds, target = ([side[k, ..., : 6 + k] for k in range(5)] for side in (LOGITS, TRUTH))
    expected = segscore.ConfusionMatrix(LABELS, measures=[Surface()])
    expected.update(truth=target, logits=preds, spacing=SPACING)
    for ids in (None, IDS):
        found = SegmentationScore(LABELS, "sample_mean_assd")(preds, target, ids=ids, spacing=SPACING)
        close(found, expected.sample_scores().mean("assd", first="classes"))


def test_weights_go_with_their_samples():
    for weights in (0.5, LOGITS[:, 0].abs(), LOGITS[:1, 0] > 0):
        metric, expected = SegmentationScore(LABELS), segscore.ConfusionMatrix(LABELS)
        metric.update(PRED, TRUTH, weights, ids=torch.arange(5))
        expected.update(truth=TRUTH, pred=PRED, weights=weights, ids=range(5))
        np.testing.assert_allclose(metric.counts().sample_scores().iou, expected.sample_scores().iou)


@pytest.mark.parametrize("groups", [True, [["miou", "sample_mean_dice"], ["hd95", "sample_mean_assd"]]])
def test_one_call_feeds_a_collection_of_every_kind(groups):
    def members():
        names = "miou", "sample_mean_dice", "sample_mean_assd", "mean_object_f1", "mean_auroc", "ece"
        hd95 = SegmentationScore(LABELS, "hd95", by_name=True)
        return {"hd95": hd95, **{name: SegmentationScore(LABELS, name) for name in names}}

    expected = {name: fed(metric).compute() for name, metric in members().items()}
    expected |= expected.pop("hd95")
    collection = torchmetrics.MetricCollection(members(), compute_groups=groups)
    for _ in range(2):
        fed(collection, [[0], [1]])(**arguments([2]))
        torch.testing.assert_close(fed(collection, [[3, 4]]).compute(), expected, equal_nan=True)
        assert collection["sample_mean_dice"].counts().sample_scores().ids == IDS
        collection.reset()


@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"ids": ["d", "a"]}, "occur twice: 'a'"),
        ({"ids": ["d", "c"]}, "occur twice: 'c'"),
        ({"ids": ["d", "d"]}, "occur twice: 'd'"),
        ({"ids": ["d"]}, "1 ids, but preds has 2 samples"),
        ({"target": torch.stack([TRUTH[0] + 7, TRUTH[0]])}, "truth holds the value"),
        ({"target": torch.stack([TRUTH[0], TRUTH[0] + 7])}, "truth holds the value"),
        ({"spacing": None}, "give all of them a spacing"),
        (arguments([3]) | {"spacing": None}, "give all of them a spacing"),
    ],
)
def test_a_bad_batch_loses_nothing(call, changes, phrase):
    metric = fed(SegmentationScore(LABELS, "hd95"), BATCHES[:2])
    with pytest.raises(ValueError, match=phrase):
        getattr(metric, call)(**arguments([3, 4]) | changes)
    found = fed(metric, BATCHES[2:]).counts().sample_scores()
    assert found.ids == IDS
    np.testing.assert_equal(found.hd95, counted("Surface").sample_scores().hd95)


def test_bad_input_of_other_kinds():
    with pytest.raises(ValueError, match="needs floating-point logits"):
        SegmentationScore(LABELS, "ece").update(PRED, TRUTH)
    with pytest.raises(ValueError, match="for logits, pass threshold=0"):
        SegmentationScore(4, multilabel=True).update(LOGITS, MASKS)
    with pytest.raises(ValueError, match="cannot be the class axis"):
        SegmentationScore(LABELS, axis=0).update(LOGITS[:4].transpose(0, 1), TRUTH[:4], ids=range(4))


@pytest.mark.parametrize(
    ("score", "options", "phrase"),
    [
        ("nsd", {}, "needs a tolerance"),
        ("hd95", {"measures": [Volume()]}, "comes from the measure Surface"),
        ("group_iou", {}, "groups"),
        ("miou", {"by_name": True}, "miou is one number"),
        ("kappa", {"multilabel": True}, "needs one class per pixel"),
        ("miou", {"multilabel": True, "threshold": [0, 1]}, "each of the 4 channels"),
        ("miou", {"ignore": {0: 255}}, "need multilabel=True"),
        ("miou", {"bins": 10}, "miou takes no bins"),
        ("auroc", {"resize": "bilinear"}, "auroc takes no resize"),
        ("ece", {"multilabel": True}, "ece takes no multilabel"),
    ],
)
def test_bad_options_are_refused_before_training(score, options, phrase):
    with pytest.raises(ValueError, match=phrase):
        SegmentationScore(4, score, **options)


KINDS = {
    "sample_mean_dice": {"classes": LABELS},
    "hd95": {"classes": LABELS},
    "mean_object_f1": {"classes": LABELS},
    "dice": {"classes": NAMES, "multilabel": True, "threshold": 0},
    "auroc": {"classes": LABELS},
    "ece": {"classes": LABELS},
}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("score", KINDS)
def test_checkpoints_and_copies_count_on(score, named):
    metric, loaded, whole = (SegmentationScore(score=score, **KINDS[score]) for _ in range(3))
    options = {"target": MASKS if score == "dice" else TRUTH, "named": named}
    metric.persistent(True)
    loaded.load_state_dict(through_a_checkpoint(metric.state_dict()))
    loaded.load_state_dict(through_a_checkpoint(fed(metric, BATCHES[:1], **options).state_dict()))
    expected = fed(whole, **options).compute()
    for twin in (loaded, copy.deepcopy(metric), pickle.loads(pickle.dumps(metric)), metric):
        if named:
            with pytest.raises(ValueError, match="occur twice"):
                fed(twin, [[0]], **options)
        close(fed(twin, BATCHES[1:], **options).compute(), expected)
    ours = {name.rpartition(".")[2] for name in names_in_pickle(metric) if name.startswith("segscore")}
    assert ours <= {"SegmentationScore", "Labels", "Surface", "Objects"}


def test_a_checkpoint_of_another_kind_loses_nothing():
    saved, metric = (fed(SegmentationScore(LABELS, name)) for name in ("ece", "sample_mean_dice"))
    saved.persistent(True)
    with pytest.raises(ValueError, match="cannot be added"):
        metric.load_state_dict(saved.state_dict())
    assert metric.counts().sample_scores().ids == IDS


@pytest.mark.parametrize("score", ["miou", "hd95", "auroc"])
def test_merge_state_drops_padding_but_no_other_repeat(score):
    whole, first, second, third = (
        fed(SegmentationScore(LABELS, score), batches)
        for batches in (BATCHES, [[0, 2, 4]], [[1, 3], [0]], [[2, 4]])
    )
    first.merge_state(second)
    close(first.compute(), whole.compute())
    with pytest.raises(ValueError, match=r"occur twice: 'c'.*ShardSampler"):
        first.merge_state(third)
    close(first.compute(), whole.compute())
