"""What earlier versions wrote keeps opening, whole. Never rewrite the files in old_files."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore.measures import Boundary, Surface, Volume
from tests.helpers.needs import need

HERE = Path(__file__).with_name("old_files")
LABELS = segscore.Labels(
    ["road", "car", "bus"],
    ignore=255,
    truth_map={7: 0, 26: 1, 28: 2, 0: None},
    groups={"vehicle": ["car", "bus"]},
    colors=[(1, 2, 3), (4, 5, 6), (7, 8, 9)],
    absent="zero",
)
MATRIX, MISSED = [[2, 1, 0], [0, 3, 0], [0, 1, 2]], [0, 1, 0]
SAMPLE_IOU = [[0.5, 0.5, 1], [np.nan, 0.5, np.nan], [1, 0.5, 0.5]]


@pytest.fixture
def pickled():
    return pickle.loads((HERE / "0.1.0.pickle").read_bytes())


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_counts(kind, pickled):
    counts = segscore.load(HERE / "0.1.0.counts") if kind == "saved" else pickled["counts"]
    assert (counts.labels, counts.matrix.tolist(), counts.missed.tolist()) == (LABELS, MATRIX, MISSED)
    np.testing.assert_equal(counts.sample_scores().iou, SAMPLE_IOU)
    counts.update(truth=[[7]], pred=[[0]], ids=["d"])
    assert (counts + pickled["empty"]).sample_scores().ids == ["a", "b", 3, "d"]


def test_labels_and_weighted_counts(pickled):
    assert pickled["labels"] == pickled["empty"].labels == LABELS
    assert (2 * pickled["weighted"].matrix).tolist() == MATRIX


def test_a_preset_whose_colours_have_changed_still_adds(pickled):
    old, new = (
        segscore.ConfusionMatrix(each) for each in (pickled["preset"], segscore.preset("isprs", truth="raw"))
    )
    for counts in (old, new):
        counts.update(truth=[1], pred=[0])
    assert (old + new).scores().support[0] == 2


def test_results(pickled):
    assert pickled["scores"].to_dict() == pickled["counts"].scores().to_dict()
    np.testing.assert_equal(pickled["sample_scores"].iou, SAMPLE_IOU)
    assert pickled["comparison"].to_dict()["difference"] == pytest.approx(7 / 18)
    assert "+0.3889" in str(pickled["comparison"])


def test_drop_ins_count_on(pickled):
    pickled["stream"].update([[0]], [[0]])
    pickled["keras"].update_state([0], [0])
    assert (
        pickled["stream"].confusion_matrix.tolist() == pickled["keras"].total_cm.tolist() == [[2, 0], [1, 1]]
    )
    assert pickled["compute_metrics"].counts.matrix.tolist() == MATRIX
    assert pickled["compute_metrics"]((np.array([[1]]), np.array([[26]])))["overall_accuracy"] == 1


def test_the_adapter():
    torch, adapter = need("torch"), need("segscore.integrations.torchmetrics")
    loaded = adapter.SegmentationScore(LABELS, "iou")
    loaded.load_state_dict(torch.load(HERE / "0.1.0-state-dict.pt", weights_only=True))
    for metric in (loaded, pickle.loads((HERE / "0.1.0-metric.pickle").read_bytes())):
        assert (metric.counts().matrix.tolist(), metric.counts().missed.tolist()) == (MATRIX, MISSED)
        assert metric.compute().tolist() == pytest.approx([2 / 3, 1 / 2, 2 / 3])


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_counts_of_files_keep_what_was_left_out(kind):
    pickled = pickle.loads((HERE / "with-coverage.pickle").read_bytes())
    counts = segscore.load(HERE / "with-coverage.counts") if kind == "saved" else pickled["counts"]
    assert (counts.matrix.tolist(), counts.labels.mean_over) == ([[2, 1, 0], [1, 1, 0], [0, 0, 2]], (1, 2))
    assert counts.scores().to_dict()["coverage"]["pixels_dropped"]["ignored"] == 1
    assert pickled["scores"].to_dict() == counts.scores("zero").to_dict()
    assert pickled["groupless_samples"].per_sample().tolist() == counts.sample_scores().per_sample().tolist()


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_format_2(kind):
    pickled = pickle.loads((HERE / "format-2.pickle").read_bytes())
    counts = segscore.load(HERE / "format-2.counts") if kind == "saved" else pickled["counts"]
    assert counts.labels == LABELS.replace(mean_over=[1, 2])
    assert counts.measures == (
        Boundary(),
        Surface([("bus", 1), ("car", 2), ("vehicle", 3)], "monai"),
        Volume(),
    )
    for ps in (counts.sample_scores(), pickled["sample_scores"]):
        assert (ps.ids, ps.unit("truth_volume")) == (["a", 7, None], "mm^2")
        np.testing.assert_equal(ps.truth_volume, [[np.nan, 3, 1.5], [np.nan, 0, 1.5], [np.nan, 12, 0]])
        np.testing.assert_equal(ps.hd, [[np.nan, 3, 0], [np.nan, np.inf, 0], [np.nan, 3, np.nan]])
        assert ps.groups.pred_volume.tolist() == [[3], [3], [6]]
    assert counts.scores().boundary_iou[1:].tolist() == [2 / 5, 1]
    assert pickled["scores"].to_dict() == counts.scores().to_dict()
    assert (
        pickled["keras"].total_cm.tolist() == pickled["stream"].confusion_matrix.tolist() == [[1, 0], [1, 1]]
    )


def opened(name, kind):
    if kind == "saved":
        return segscore.load(HERE / f"{name}.counts")
    return pickle.loads((HERE / "forms.pickle").read_bytes())[name]


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_channels(kind):
    counts = opened("channels", kind)
    assert counts.matrix.tolist() == [[[2, 0], [1, 3]], [[2, 1], [0, 2]]]
    np.testing.assert_equal(counts.sample_scores().pred_volume, [[4, 4], [2, 2]])
    counts.update(truth=[[[1], [9]]], pred=[[[1], [1]]], ids=["c"], spacing=[2])
    assert counts.scores().support.tolist() == [5, 2]


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_curves_and_calibration(kind):
    curves, calibration = opened("curves", kind), opened("calibration", kind)
    results = pickle.loads((HERE / "forms.pickle").read_bytes())["results"]
    assert [curves.scores().to_dict(), calibration.scores().to_dict()] == [each.to_dict() for each in results]
    assert (curves.scores().auroc, calibration.scores().ece) == pytest.approx((5 / 6, 0.3))
    # A score falls into the bin that it fell into then, so it ties with the 0.9 that is there.
    curves.update(truth=[0], logits=[0.9])
    assert (curves.scores().auroc, curves.scores().auroc_error) == pytest.approx((2 / 3, 0))


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_objects(kind):
    cells, panoptic = opened("objects", kind), opened("panoptic", kind)
    assert cells.scores().objects["tp"][:, 1].tolist() == [1, 0]
    assert (cells.sample_scores().aji[0, 1], cells.sample_scores().lesion_f1[0, 1]) == (0.5, 2 / 3)
    assert (panoptic.scores().things_pq, panoptic.scores().mean_iiou) == pytest.approx((0.5, 3 / 8))


@pytest.mark.parametrize("kind", ["saved", "pickled"])
def test_the_adapter_with_samples_channels_and_bins(kind):
    torch, _ = need("torch"), need("segscore.integrations.torchmetrics")
    metrics = pickle.loads((HERE / "every-kind-metrics.pickle").read_bytes())
    if kind == "saved":
        for metric in metrics.values():
            metric.reset()
        metrics.load_state_dict(torch.load(HERE / "every-kind-state-dict.pt", weights_only=True))
    assert metrics["distance"].compute() == {"hd_liver": 1.5}
    assert metrics["distance"].counts().sample_scores().ids == ["a", 7]
    assert metrics["nameless"].compute().tolist() == pytest.approx([5 / 6, 1 / 2])
    assert metrics["channels"].compute().tolist() == pytest.approx([4 / 5, 2 / 3])
    assert metrics["curve"].compute().item() == pytest.approx(11 / 15)
    assert metrics["calibration"].compute().item() == pytest.approx(1 / 8)
    with pytest.raises(ValueError, match="occur twice: 7"):
        metrics["curve"].update(torch.ones(1, 1), torch.ones(1, 1), ids=[7])
