"""What counts as a sample of objects, and as the same sample in two runs."""

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix
from segscore.measures import InstanceIoU, Objects, Panoptic
from tests.helpers.objects import instances

MEASURES = [Objects(), Panoptic([1]), Panoptic([1], "kitti", 3), InstanceIoU({1: 9})]
CELLS = np.kron([[1, 0, 2], [0, 3, 0]], np.ones((3, 3), int))


def inputs(true_ids, pred_ids=None):
    pred_ids = true_ids if pred_ids is None else pred_ids
    ids = {"truth_instances": true_ids, "pred_instances": pred_ids}
    return {"truth": (true_ids != 0).astype(int), "pred": (pred_ids != 0).astype(int), **ids}


@pytest.mark.parametrize("measure", MEASURES)
def test_an_image_without_an_axis_of_samples_is_refused(measure):
    counts = ConfusionMatrix(2, measures=[measure])
    images = [CELLS, *(instances(np.random.default_rng(k), (40, 50), 2, void=False)[2] for k in range(20))]
    for image in images:
        with pytest.raises(segscore.InputError, match=r"truth\[None\]"):
            counts.update(**inputs(image))
    counts.update(**inputs(CELLS[None]))
    counts.update(**inputs(CELLS), ids=range(6))
    counts.update(**{name: list(rows) for name, rows in inputs(CELLS).items()})
    assert len(counts.sample_scores().ids) == 13


def test_on_every_back_end_and_for_components(backend):
    with pytest.raises(segscore.InputError, match=r"truth\[None\]"):
        backend.update(ConfusionMatrix(2, measures=[Objects()]), **inputs(CELLS))
    with pytest.raises(segscore.InputError, match=r"truth\[None\]"):
        backend.update(
            ConfusionMatrix(2, measures=[Objects(components=True)]), truth=CELLS % 2, pred=CELLS % 2
        )


@pytest.mark.parametrize("measure", MEASURES)
def test_point_clouds_have_one_axis(measure):
    rng, counts = np.random.default_rng(0), ConfusionMatrix(2, measures=[measure])
    for clouds in (
        rng.integers(3, size=(4, 60)),
        rng.integers(30, size=(64, 1024)),
        np.tile(np.arange(5).repeat(100), (4, 1)),
    ):
        counts.update(**inputs(clouds))
    assert len(counts.sample_scores().ids) == 72


@pytest.mark.parametrize("measure", MEASURES)
def test_runs_with_other_true_objects_are_not_compared(measure, tmp_path):
    def run(true_ids, pred_ids=(1, 1, 1, 1, 2, 2, 0)):
        counts = ConfusionMatrix(2, measures=[measure])
        given = np.array([[1, 1, 1, 1, 2, 2, 0], true_ids]), np.array([pred_ids] * 2)
        counts.update(**inputs(*given), ids=["same", "other"])
        counts.save(tmp_path / "run")
        return segscore.load(tmp_path / "run")

    score, first = "mean_iiou" if isinstance(measure, InstanceIoU) else "mean_pq", run([1, 1, 1, 1, 2, 2, 0])
    renumbered = run([9, 9, 9, 9, 4, 4, 0], [1, 1, 1, 0, 0, 0, 0])
    assert segscore.compare(first, renumbered, score).difference < 0
    for other in (run([1, 1, 1, 1, 1, 1, 0]), run([1, 1, 1, 2, 2, 2, 0])):
        with pytest.raises(ValueError, match="different true objects in the samples 'other'"):
            segscore.compare(first, other, score)
        with pytest.raises(ValueError, match="different true objects"):
            segscore.table({"a": first, "b": other}, score)
        assert segscore.compare(first, other, "miou").difference == 0
