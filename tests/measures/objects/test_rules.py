"""The rules that presets bring, the classes that can have objects, and the settings of lesions."""

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix
from segscore.measures import InstanceIoU, Lesions, Objects, Panoptic, Surface

CITYSCAPES = segscore.preset("cityscapes", truth="raw", pred="raw")


def street(measure, true_ids):
    """A car that is found, and beside it more car that is not."""
    counts = ConfusionMatrix(CITYSCAPES, measures=[measure])
    counts.update(
        truth=[[26, 26, 26, 26]], pred=[[26, 26, 7, 7]], truth_instances=[true_ids], pred_instances=[[1] * 4]
    )
    return counts.scores()


def test_things_and_sizes_keep_the_crowds_of_the_preset():
    ids, car = [26001, 26001, 26, 26], CITYSCAPES.index("car")
    assert street(Panoptic(["car"]), ids).pq[car] == street(Panoptic(), ids).pq[car] == 1
    assert street(InstanceIoU({"car": 9}), ids).iiou[car] == street(InstanceIoU(), ids).iiou[car] == 1
    assert street(Panoptic(["car"], "coco"), ids).pq[car] == pytest.approx(2 / 3)
    assert street(InstanceIoU({"car": 9}, "coco"), ids).iiou[car] == 0.5


def test_things_keep_the_least_size_of_the_preset():
    measures = [Panoptic(["car"]), InstanceIoU({"car": 9})]
    weighed, panoptic = ConfusionMatrix(
        segscore.preset("semantickitti", truth="raw"), measures=measures
    ).measures
    assert (panoptic.rule, panoptic.min_size, weighed.rule) == ("kitti", 50, "coco")


@pytest.mark.parametrize("measure", [Panoptic(["car"]), InstanceIoU({"car": 9})])
def test_ids_from_1_are_not_taken_for_crowds(measure):
    with pytest.raises(ValueError, match=r"an object of 'car' has the id 1, .*rule='coco'"):
        street(measure, [1, 1, 2, 2])
    for crowd in (-1, 0, 13):  # The last is that of instanceTrainIds.
        assert repr(street(measure, [26001, 26001, crowd, crowd])) == repr(
            street(measure, [26001, 26001, 26, 26])
        )


@pytest.mark.parametrize("absent", ["skip", "zero", "one"])
def test_the_background_has_no_components_to_enter_a_mean(absent):
    counts = ConfusionMatrix(2, measures=[Objects(components=True)])
    counts.update(truth=[[[1, 0, 1]]], pred=[[[1, 0, 0]]])
    assert counts.scores(absent).mean_object_recall == 0.5
    assert counts.sample_scores(absent).mean("object_recall", first="classes") == 0.5


@pytest.mark.parametrize("convention", ["deepmind", "monai", "medpy"])
@pytest.mark.parametrize("penalty", [50, "diagonal"])
def test_one_lesion_is_as_far_as_its_class(convention, penalty):
    truth, pred = np.zeros((2, 2, 20, 12, 9), np.uint8)
    truth[:, 2:9, 2:9, 2:7], pred[0, 3:16, 4:6, 3:5] = 1, 1
    measures = [Lesions(penalty=penalty, convention=convention), Surface(None, convention, penalty)]
    counts = ConfusionMatrix(2, measures=measures)
    counts.update(truth=truth, pred=pred, spacing=(1, 1, 1))
    scores = counts.sample_scores()
    assert scores.lesion_hd95[:, 1] == pytest.approx(scores.hd95[:, 1])
    assert scores.lesion_hd95[1, 1] == (25 if penalty == "diagonal" else 50)
