"""Masks of object ids, masks of classes that look like them, and COCO's panoptic JSON."""

import json
from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.files.inspecting.following import commands, miou, mious, scores
from tests.helpers.masks import save
from tests.helpers.needs import real_data


def squares(values):
    """A row of squares of 6 x 6 pixels that do not touch. A value of 0 leaves its place empty."""
    cells = np.zeros(48, np.int64)
    cells[: len(values)] = values
    return np.kron(cells.reshape(6, 8), np.pad(np.ones((6, 6), np.int64), 1))


def write(truth, pred, dtype=np.uint16, end=".png"):
    for side, rows in (("gt", truth), ("out", pred)):
        for k, values in enumerate(rows):
            save(Path(side, f"{k}{end}"), squares(values).astype(dtype))
    return "gt", "out"


COUNTED = [np.arange(1, count + 1) for count in (6, 9, 14)]
# Each prediction lacks one object, and numbers the others backwards.
BACKWARDS = [each[::-1] - 1 for each in COUNTED]
F1 = 2 * 26 / (29 + 26)


def f1s(cli, *roots, pred=None):
    return [each.get("mean_object_f1") for each in scores(cli, *roots, pred=pred)]


@pytest.mark.parametrize(
    ("scale", "dtype", "end"),
    [(1, np.uint8, ".png"), (997, np.uint16, ".png"), (2**40, np.int64, ".npy"), (1, np.float32, ".npy")],
)
def test_ids(cli, scale, dtype, end):
    roots = write([each * scale for each in COUNTED], [each * scale for each in BACKWARDS], dtype, end)
    assert commands(cli, *roots) == [["eval", "gt", "out", "--instances"]]
    assert f1s(cli, *roots) == pytest.approx([F1])


def test_one_pair_or_the_truth_alone(cli):
    write(COUNTED, BACKWARDS)
    assert f1s(cli, "gt/2.png", "out/2.png") == pytest.approx([26 / 27])
    assert f1s(cli, "gt", pred="out") == pytest.approx([F1])


def test_more_objects_than_the_census_lists(cli):
    ids = np.arange(1, 80 * 80 + 1, dtype=np.uint16).reshape(80, 80).repeat(3, 0).repeat(3, 1)
    save(Path("gt/a.png"), ids), save(Path("out/a.png"), 6401 - ids)
    assert f1s(cli, "gt", "out") == f1s(cli, "gt", pred="out") == [1]
    assert "ids of objects up to 6400" in cli("inspect", "gt").out


def test_a_colour_for_each_object(cli):
    colors = np.random.default_rng(0).integers(1, 256, (2, 15, 3), dtype=np.uint8)
    colors[:, 0] = 0
    for side, rows, own in zip(("gt", "out"), (COUNTED, BACKWARDS), colors, strict=True):
        for k, values in enumerate(rows):
            save(Path(side, f"{k}.png"), own[squares(values)])
    assert f1s(cli, "gt", "out") == pytest.approx([F1])


def test_a_foreground_on_the_other_side(cli):
    roots = write(COUNTED, [255 * (each > 0) for each in BACKWARDS])
    assert f1s(cli, *roots) == pytest.approx([F1])
    masks = ([squares(each) > 0 for each in rows] for rows in (BACKWARDS, COUNTED))
    assert mious(cli, "out", "gt") == pytest.approx([miou(*map(np.array, masks))])


@pytest.mark.parametrize(("void", "readings"), [(-1, 1), (65535, 2)])
def test_void_among_ids(cli, void, readings):
    roots = write([np.append(each, void) for each in COUNTED], BACKWARDS, np.int32, ".npy")
    assert f1s(cli, *roots) == pytest.approx([F1, 2 * 26 / (32 + 26)][:readings])


def test_ids_that_agree_could_be_classes(cli):
    assert [words[3] for words in commands(cli, *write(COUNTED, COUNTED))] == ["--instances", "--classes"]


ORGANS = [np.arange(1, 41), np.arange(1, 41), np.where(np.arange(40) == 7, 0, np.arange(1, 41))]


def test_organs_are_one_blob_each_and_still_classes(cli):
    swapped = [np.concatenate([each[1::-1], each[2:]]) for each in ORGANS]
    right = miou(*(np.array([squares(each) for each in rows]) for rows in (ORGANS, swapped)))
    roots = write(ORGANS, swapped)
    assert mious(cli, *roots) == mious(cli, "gt", pred="out") == pytest.approx([right])
    assert segscore.evaluate(truth="gt", pred="out", classes="auto").scores().miou == pytest.approx(right)


def test_organs_in_another_order_are_no_ids(cli):
    assert commands(cli, *write(ORGANS, [(41 - each) % 41 for each in ORGANS])) == []


def test_values_in_several_pieces_are_no_ids(cli):
    roots = write(*([np.tile(each, 3) for each in rows] for rows in (COUNTED, BACKWARDS)))
    assert not any("--instances" in words for words in commands(cli, *roots))


@pytest.mark.parametrize("classes", ["auto", 2, 5])
def test_eval_offers_only_instances(cli, classes):
    write(COUNTED, BACKWARDS)
    with pytest.raises(segscore.InputError) as error:
        segscore.evaluate(truth="gt", pred="out", classes=classes)
    offered = [dict(each.options) for each in error.value.remedies if each.options]
    assert offered == [{"instances": True, "classes": None}]


def panoptic(name, images):
    """Each image has one segment of a thing in its left half, and one of stuff in its right."""
    segments = [{"id": 5, "category_id": 1}, {"id": 9, "category_id": 7}]
    categories = [{"id": 1, "name": "cat", "isthing": 1}, {"id": 7, "name": "sky", "isthing": 0}]
    listed = [{"image_id": k, "file_name": f"{k}.png", "segments_info": segments} for k in range(images)]
    Path(f"{name}.json").write_text(json.dumps({"categories": categories, "annotations": listed}))
    for k in range(images):
        save(Path(name, f"{k}.png"), np.uint8([[(5, 0, 0), (9, 0, 0)]]))


@pytest.mark.parametrize("roots", [("a.json", "b.json"), ("a", "b/"), ("a", "b.json")])
def test_panoptic_json(cli, roots):
    panoptic("a", 2), panoptic("b", 2)
    assert commands(cli, *roots) == [["eval", "a.json", "b.json"]]
    assert [each["mean_pq"] for each in scores(cli, *roots)] == [1]
    assert "2, of which 1 are things" in cli("inspect", *roots).out
    assert commands(cli, roots[0]) == [["eval", "a.json", "PRED"]]


def test_panoptic_json_that_lacks_something(cli):
    panoptic("a", 2), panoptic("b", 1)
    assert [each["mean_pq"] for each in scores(cli, "a.json", "b.json")] == pytest.approx([1, 2 / 3])
    Path("b/0.png").unlink()
    assert commands(cli, "a.json", "b.json") == []
    assert f"the prediction {Path('b/0.png')} does not exist" in cli("inspect", "a.json", "b.json").out
    Path("b.json").write_text("[]")
    assert "b.json is no COCO panoptic JSON" in cli("inspect", "a.json", "b.json").err


def test_another_json_beside_a_folder_is_passed_over(cli):
    roots = write([[1, 1]], [[1, 1]])
    for root in roots:
        Path(f"{root}.json").write_text("{}")
    assert mious(cli, *roots) == [1]


@pytest.mark.parametrize("name", ["", "panoptic_examples", "panoptic_examples.json"])
def test_real_panoptic_json(cli, name):
    root = real_data("coco_panoptic") / name
    assert [each["mean_pq"] for each in scores(cli, root, root)] == [1]
