"""Masks of ids that were given as classes, and scans whose ids are all 0."""

from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.files.inspecting.test_objects import BACKWARDS, COUNTED, F1, ORGANS, write
from tests.helpers.masks import save

MANY = [np.arange(1, count + 1) * 5 for count in (20, 30, 45)]


def followed(**options):
    """The options of the error's remedies."""
    with pytest.raises(segscore.InputError) as error:
        segscore.evaluate(truth="gt", pred="out", **options)
    return [options | dict(each.options) for each in error.value.remedies if each.options]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"classes": 100},
        {"classes": 100, "scores": "object_f1"},
        {"classes": 100, "instances": True},
        {"binary": True},
        {"binary": True, "scores": "object_f1"},
        {"scores": "object_f1"},
    ],
)
@pytest.mark.usefixtures("cli")
def test_ids_as_classes_point_to_instances(options):
    write(COUNTED, BACKWARDS)
    [way] = [each for each in followed(**options) if each.get("instances")]
    assert segscore.evaluate(truth="gt", pred="out", **way).scores().mean_object_f1 == pytest.approx(F1)


@pytest.mark.usefixtures("cli")
def test_classes_that_are_one_blob_each_are_scored():
    for pred in ([(41 - each) % 41 for each in ORGANS], [each * 0 for each in ORGANS]):
        write(ORGANS, pred)
        assert segscore.evaluate(truth="gt", pred="out", classes=100).scores().miou < 0.1
    write(COUNTED, BACKWARDS)
    assert segscore.evaluate(truth="gt", pred="out", classes=100, truth_ids="index").scores().miou < 0.2


@pytest.mark.parametrize("ids", [COUNTED, MANY, [each * 9 for each in MANY]])
@pytest.mark.parametrize("options", [{"classes": 2}, {"binary": True}])
@pytest.mark.usefixtures("cli")
def test_ids_are_not_sent_to_a_threshold(ids, options):
    write(ids, ids)
    ways = followed(**options)
    assert any(each.get("instances") for each in ways)
    assert not any(each.get("threshold") or each.get("truth_threshold") for each in ways)


@pytest.mark.parametrize("count", [30, 200, 900])
@pytest.mark.parametrize("true_ids", [True, False])
def test_arrays_of_ids_are_not_sent_to_a_threshold_for_scores(count, true_ids):
    ids = np.arange(-count, count).clip(0).repeat(3)
    with pytest.raises(segscore.InputError, match=r"holds ids of objects.* pred=pred > 0($|;)"):
        segscore.score(truth=ids if true_ids else ids > 0, pred=ids, classes=2)


def test_names_for_masks_of_ids_keep_the_means(count):
    counts = count([[1, 0, 2]], [[1, 0, 0]], instances=True, classes=["bg", "nucleus"])
    assert counts.scores().miou == 0.5


@pytest.mark.parametrize("side", ["truth", "pred"])
def test_scans_whose_instances_are_all_0(sides, side):
    cars, road = np.uint32([10 | 1 << 16, 10 | 2 << 16, 40]).repeat(60), np.uint32([40] * 180)
    for root in sides.values():
        save(root / "0.label", road), save(root / "1.label", cars), save(root / "2.label", cars)
    save(Path(sides[side], "1.label"), cars & 0xFFFF)
    assert segscore.evaluate(**sides, preset="semantickitti", scores="pq").scores().pq[0] < 1
    save(Path(sides[side], "2.label"), cars & 0xFFFF)
    with pytest.raises(segscore.InputError, match=f"{side}.1.label has no ids for its objects"):
        segscore.evaluate(**sides, preset="semantickitti", scores="pq")
    assert segscore.evaluate(**sides, preset="semantickitti", scores="pq", list=["0"]).scores().stuff_pq > 0
