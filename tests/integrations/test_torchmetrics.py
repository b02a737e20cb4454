import ast
import copy
import inspect
import io
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore.scoring.catalogue import OF_MATRIX
from tests.helpers.needs import need
from tests.integrations.recipes import names_in_pickle, plain_iou, plain_logits_matrix, plain_matrix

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


def with_a_twin_rank(**options):
    """A metric in a program of two ranks that see the same batches."""
    return SegmentationScore(
        5,
        ignore=255,
        dist_sync_fn=lambda tensor, group: [tensor, tensor],
        distributed_available_fn=lambda: True,
        **options,
    )


def pixels(batches=...):
    return int((TRUTH[batches] != 255).sum())


def through_a_checkpoint(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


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


@pytest.mark.parametrize("name", OF_MATRIX)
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
        ({"score": "jaccard"}, "no score named 'jaccard'.*miou.*auroc"),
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
    saved = through_a_checkpoint(module.state_dict())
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


def test_running_through_forward_and_a_pickle(metric):
    running = torchmetrics.wrappers.Running(metric, window=2)
    assert [float(running(PRED[k], TRUTH[k])) for k in range(3)] == [miou(0), miou(1), miou(2)]
    assert float(running.compute()) == miou(slice(1, 3))
    twin = pickle.loads(pickle.dumps(running)).to("cpu")
    assert float(fed(twin, [3]).compute()) == miou(slice(2, 4))


def test_min_max_follows_the_score_so_far(metric):
    wrapper, so_far = torchmetrics.wrappers.MinMaxMetric(metric), []
    for k in range(4):
        result = fed(wrapper, [k]).compute()
        so_far.append(float(result["raw"]))
        assert so_far[-1] == miou(slice(k + 1))
    assert [float(result["min"]), float(result["max"])] == [min(so_far), max(so_far)]
    assert float(wrapper(PRED[0], TRUTH[0])["raw"]) == miou(0)


def test_bootstrapper_scores_resamples_of_the_images(metric):
    wrapper = torchmetrics.wrappers.BootStrapper(metric, 20, raw=True, sampling_strategy="multinomial")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        fed(wrapper, [1])
    # Two draws from two images give the first twice, the second twice, or both.
    assert sorted(set(wrapper.compute()["raw"].tolist())) == pytest.approx(
        sorted(each.expected for each in (miou((1, 0)), miou((1, 1)), miou(1)))
    )


@pytest.mark.parametrize("name", ["ClasswiseWrapper", "Running"])
def test_a_wrappers_checkpoint_loads_with_weights_only(name):
    saved, loaded = (
        getattr(torchmetrics.wrappers, name)(SegmentationScore(5, "iou", ignore=255)) for _ in range(2)
    )
    fed(saved).persistent(True)
    fed(loaded, [0]).load_state_dict(through_a_checkpoint(saved.state_dict()))
    torch.testing.assert_close(loaded.compute(), saved.compute(), rtol=0, atol=0)


def test_a_checkpoint_of_other_classes_loses_nothing(metric):
    with pytest.raises(ValueError, match="counts of 2 classes, not of 5"):
        fed(metric).load_state_dict({"pixel_counts": torch.ones(2, 3, dtype=torch.long)})
    assert float(metric.compute()) == miou()


def test_a_pickle_names_only_public_classes_and_keeps_weights_and_persistence(metric):
    metric.update(PRED[0], TRUTH[0], weights=0.1)
    metric.persistent(True)
    ours = {name for name in names_in_pickle(metric) if name.startswith("segscore")}
    assert ours == {f"{each.__module__}.{each.__name__}" for each in (SegmentationScore, segscore.Labels)}
    twin = pickle.loads(pickle.dumps(metric)).to(torch.bfloat16)
    torch.testing.assert_close(twin.state_dict(), metric.state_dict(), rtol=0, atol=0)


def test_to_empty_and_a_memory_format_keep_the_counts(metric):
    torch.nn.Sequential(fed(metric, [0, 1])).to_empty(device="cpu").to(memory_format=torch.channels_last)
    assert float(fed(metric, [2, 3]).compute()) == miou()


def test_a_collection_groups_neither_clones_nor_other_ways_to_read_logits():
    binary = SegmentationScore(2, "pixel_accuracy", threshold=0)
    members = {"a": binary, "b": binary.clone(), "c": SegmentationScore(2, "pixel_accuracy", threshold=2)}
    collection = MetricCollection(members)
    for logit in (3.0, 1.0):  # The thresholds agree on the first batch.
        collection.update(torch.tensor([logit]), torch.tensor([1]))
    assert {name: float(value) for name, value in collection.compute().items()} == {"a": 1, "b": 1, "c": 0.5}


@pytest.mark.parametrize("on_step", [False, True])
def test_a_bad_batch_in_forward_does_not_stop_the_syncing(on_step):
    metric = fed(with_a_twin_rank(dist_sync_on_step=on_step), [0])
    with pytest.raises(ValueError, match="truth holds the value 7"):
        metric(PRED[0], torch.full_like(TRUTH[0], 7))
    assert (metric.update_count, metric.dist_sync_on_step) == (1, on_step)
    metric(PRED[1], TRUTH[1])
    assert metric.counts().matrix.sum() == 2 * pixels(slice(2))


def test_compute_still_syncs_after_a_bad_batch_in_forward():
    metric, sent = fed(with_a_twin_rank()), []
    with pytest.raises(ValueError, match="truth holds the value 7"):
        metric(PRED[0], torch.full_like(TRUTH[0], 7))
    metric.dist_sync_fn = lambda tensor, group: sent.append(tensor) or [tensor]
    assert (float(metric.compute()), len(sent)) == (miou(), 1)


def test_sync_and_unsync_by_hand():
    metric = fed(with_a_twin_rank(), [0])
    metric.sync(metric.dist_sync_fn)
    for refused in (lambda: metric.sync(metric.dist_sync_fn), lambda: metric(PRED[1], TRUTH[1])):
        with pytest.raises(torchmetrics.utilities.exceptions.TorchMetricsUserError, match="synced"):
            refused()
    assert metric.counts().matrix.sum() == 2 * pixels(0)
    metric.unsync()
    assert fed(metric, [1]).counts().matrix.sum() == 2 * pixels(slice(2))


def test_no_private_name_of_the_base_class_is_used():
    files = Path(inspect.getfile(SegmentationScore)).parent.glob("*.py")
    source = ast.Module([ast.parse(file.read_text(encoding="utf-8")) for file in files], [])
    # The names of attributes and of functions, and the strings.
    words = {getattr(node, field, None) for node in ast.walk(source) for field in ("attr", "name", "value")}
    private = {name for name in dir(torchmetrics.SumMetric()) if name[0] == "_" and name[-1] != "_"}
    assert "_forward_cache" in private
    assert not words & private


def test_plot_shows_the_score(metric):
    axes = need("matplotlib.figure").Figure().subplots()
    fed(metric).plot(ax=axes)
    assert float(axes.lines[0].get_ydata()[0]) == miou()


def test_a_tracker_knows_that_a_lower_false_positive_rate_is_better():
    tracker = torchmetrics.MetricTracker(SegmentationScore(2, "mean_fpr"), maximize=None)
    for preds in ([1, 0], [0, 1], [1, 1]):
        tracker.increment()
        tracker.update(torch.tensor(preds), torch.tensor([0, 1]))
    assert tracker.best_metric(return_step=True) == (0, 1)
