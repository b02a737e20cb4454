import copy
import io
import math
import pickle

import numpy as np
import pytest

import segscore
from segscore.scoring.catalogue import POOLED
from tests.helpers.needs import need
from tests.integrations.recipes import plain_iou, plain_logits_matrix, plain_matrix

torch, torchmetrics = need("torch"), need("torchmetrics")
SegmentationScore = need("segscore.integrations.torchmetrics").SegmentationScore
MetricCollection = torchmetrics.MetricCollection

_random = torch.Generator().manual_seed(0)
LOGITS = torch.randn(4, 2, 5, 8, 8, generator=_random)
PRED = LOGITS.argmax(2)
TRUTH = torch.randint(5, (4, 2, 8, 8), generator=_random)
TRUTH[1:, :, 0] = 255  # The first batch has no void, so it cannot tell label schemes apart.


def miou(batches=...):
    return pytest.approx(plain_iou(plain_matrix(TRUTH[batches], PRED[batches])).mean(), rel=1e-12)


def fed(metric, batches=range(4)):
    for k in batches:
        metric.update(PRED[k], TRUTH[k])
    return metric


@pytest.fixture
def metric():
    return SegmentationScore(5, ignore=255)


@pytest.mark.parametrize(
    "preds", [PRED, LOGITS, LOGITS.clone().requires_grad_()], ids=["labels", "logits", "grad"]
)
def test_steps_and_total_agree_with_jaccard_index(metric, preds):
    rival = torchmetrics.classification.MulticlassJaccardIndex(5, ignore_index=255)
    for batch in zip(preds, TRUTH, strict=True):
        assert float(metric(*batch)) == pytest.approx(float(rival(*batch)), rel=1e-6)
    assert float(metric.compute()) == pytest.approx(float(rival.compute()), rel=1e-6)
    assert metric.counts().matrix.tolist() == rival.confmat.tolist()
    assert metric.update_count == 4


@pytest.mark.parametrize("name", POOLED)
def test_every_score_with_its_options(name):
    options = {"ignore": [255, 1], "absent": "one", "mean_over": [0, 1, 2, 5]}
    weights = LOGITS[1, :, 0].abs()
    expected = segscore.score(truth=TRUTH[1], pred=PRED[1], weights=weights, classes=6, **options)
    metric = SegmentationScore(6, name, **options)
    for value in (metric(PRED[1], TRUTH[1], weights=weights), metric.compute()):
        assert value.dtype == torch.float64
        np.testing.assert_allclose(value.tolist(), np.asarray(getattr(expected, name)), rtol=1e-12)


def test_the_ways_to_read_logits():
    small, truth = LOGITS[1, ..., ::2, ::2], TRUTH[1]
    resized = SegmentationScore(5, ignore=255, axis=-1, resize="bilinear")
    resized.update(small.permute(0, 2, 3, 1), truth)
    assert resized.counts().matrix.tolist() == plain_logits_matrix(truth, small).tolist()
    binary = SegmentationScore(2, threshold=0.5)
    binary.update(LOGITS[1, :, :1], truth > 2)
    assert binary.counts().matrix.tolist() == plain_matrix(truth > 2, LOGITS[1, :, 0] > 0.5, 2).tolist()


def test_a_batch_of_void_is_nan_but_an_epoch_of_it_is_an_error(metric):
    assert math.isnan(metric(PRED[0], torch.full_like(TRUTH[0], 255)))
    with pytest.raises(ValueError, match="no pixel was scored"):
        metric.compute()
    assert float(fed(metric).compute()) == miou()


@pytest.mark.parametrize("call", ["update", "forward"])
def test_a_bad_batch_loses_nothing(metric, call):
    fed(metric)
    with pytest.raises(ValueError, match="truth holds the value 7"):
        getattr(metric, call)(PRED[0], torch.full_like(TRUTH[0], 7))
    with pytest.raises(TypeError, match="preds must be a torch tensor, not a ndarray"):
        getattr(metric, call)(PRED[0].numpy(), TRUTH[0])
    assert float(metric.compute()) == miou()


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"score": "jaccard"}, "score must be one of 'miou'"),
        ({"absent": "drop"}, "absent must be"),
        ({"mean_over": "car"}, "no class is named"),
        ({"resize": "cubic"}, "resize must be"),
        ({"threshold": 0.0}, "makes two classes"),
        ({"ignore_index": 255}, "ignore_index"),
    ],
)
def test_bad_options_are_refused_before_training(options, phrase):
    with pytest.raises(ValueError, match=phrase):
        SegmentationScore(5, **options)


@pytest.mark.parametrize(("groups", "formed"), [(True, 4), (False, 0), ([["miou", "iou"]], 3)])
def test_a_collection_through_update_forward_and_reset(groups, formed):
    collection = MetricCollection(
        {
            "miou": SegmentationScore(5, ignore=255),
            "iou": SegmentationScore(5, "iou", ignore=255),
            "void_is_0": SegmentationScore(segscore.Labels(5, truth_map={255: 0} | {k: k for k in range(5)})),
            "theirs": torchmetrics.classification.MulticlassJaccardIndex(5, ignore_index=255),
        },
        compute_groups=groups,
    )
    for _ in range(2):
        fed(collection, [0, 1])
        assert float(collection(PRED[2], TRUTH[2])["miou"]) == miou(2)
        assert float(collection["iou"].compute().mean()) == miou(slice(3))
        results = fed(collection, [3]).clone(prefix="val_").compute()
        assert float(results["val_miou"]) == float(results["val_iou"].mean()) == miou()
        assert float(results["val_theirs"]) == pytest.approx(float(results["val_miou"]), rel=1e-6)
        assert float(results["val_void_is_0"]) == pytest.approx(
            plain_iou(plain_matrix(TRUTH % 255, PRED)).mean()
        )
        collection.reset()
    assert len(collection.compute_groups) == formed


def test_a_named_group_of_different_labels_is_refused():
    pair = {"a": SegmentationScore(5, ignore=255), "b": SegmentationScore(5, ignore=[0, 255])}
    with pytest.raises(ValueError, match="different labels"):
        fed(MetricCollection(pair, compute_groups=[["a", "b"]])).compute()


@pytest.mark.parametrize(
    "duplicate", [SegmentationScore.clone, copy.deepcopy, lambda metric: pickle.loads(pickle.dumps(metric))]
)
def test_a_copy_has_the_counts_and_goes_its_own_way(metric, duplicate):
    twin = duplicate(fed(metric, [0, 1]))
    twin(PRED[2], TRUTH[2])
    assert float(fed(twin, [3]).compute()) == miou()
    assert float(metric.compute()) == miou(slice(2))


def test_merge_state_shares_nothing(metric):
    other = fed(metric.clone(), [1])
    assert float(fed(metric, [0]).compute()) == miou(0)
    metric.merge_state(other)
    assert float(metric.compute()) == miou(slice(2))
    assert float(fed(metric, [2, 3]).compute()) == miou()
    assert float(other.compute()) == miou(1)


def test_moves_casts_and_inference_mode_keep_the_counts():
    metric = SegmentationScore(5, ignore=255, compute_on_cpu=True)
    with torch.inference_mode():
        fed(metric, [0])
    torch.nn.Sequential(metric).to("cpu", torch.bfloat16).half()
    metric(PRED[1], TRUTH[1])
    assert float(fed(metric, [2, 3]).compute()) == miou()


def test_inside_a_compiled_step(metric):
    @torch.compile(backend="eager")
    def step(logits, truth):
        metric.update(logits[0] * 2, truth[0])
        return metric(logits[1] * 2, truth[1])

    assert [float(step(LOGITS[k : k + 2], TRUTH[k : k + 2])) for k in (0, 2)] == [miou(1), miou(3)]
    assert float(metric.compute()) == miou()


def test_counts_are_in_a_checkpoint_only_on_request(metric):
    module = torch.nn.Sequential(fed(metric, [0, 1]))
    assert not module.state_dict()
    metric.persistent(True)
    torch.save(module.state_dict(), file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    restored = torch.nn.Sequential(fed(SegmentationScore(5, ignore=255)))
    restored[0].compute()
    restored.load_state_dict(saved)
    assert float(restored[0].compute()) == miou(slice(2))
    assert float(fed(restored[0], [2, 3]).compute()) == miou()
    with pytest.raises(ValueError, match="counts of 5 classes, not of 6"):
        torch.nn.Sequential(SegmentationScore(6)).load_state_dict(saved)


def test_the_wrappers_of_torchmetrics(metric):
    assert float(fed(torchmetrics.wrappers.Running(metric.clone(), window=2)).compute()) == miou(slice(2, 4))
    named = torchmetrics.wrappers.ClasswiseWrapper(SegmentationScore(5, "iou", ignore=255), list("abcde"), "")
    assert float(sum(fed(named).compute().values()) / 5) == miou()
    tracker = torchmetrics.wrappers.MetricTracker(metric)
    for k in range(2):
        tracker.increment()
        fed(tracker, [k])
    assert tracker.compute_all().tolist() == [miou(0), miou(1)]


def test_plot_shows_the_score(metric):
    axes = need("matplotlib.figure").Figure().subplots()
    fed(metric).plot(ax=axes)
    assert float(axes.lines[0].get_ydata()[0]) == miou()
