"""Sides that have numbers of their own get no command that is wrong, and `--classes auto` refuses them."""

import json
from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.files.inspecting.following import commands, masks, miou, mious, with_void, write
from tests.helpers.masks import UTM, save

GOOD_AND_WEAK = pytest.mark.parametrize("right", [0.85, 0.3])
# Each side's value for each class, and what the refusal says.
OTHER_NUMBERS = {
    "BraTS against nnU-Net": ([0, 1, 2, 4], [0, 2, 1, 3], "the truth's 1 is the prediction's 2"),
    "the first class left out": ([0, 1, 2, 3], [0, 0, 1, 2], "the truth's 3 is the prediction's 2"),
    "the second class left out": ([0, 1, 2, 3], [0, 1, 0, 2], "the truth's 3 is the prediction's 2"),
    "two classes merged": ([0, 1, 2, 3], [0, 1, 1, 2], "the truth's 3 is the prediction's 2"),
    "a gap in the prediction": ([0, 1, 2], [0, 2, 3], "the truth's 2 is the prediction's 3"),
    "two of eight swapped": (range(8), [0, 1, 2, 5, 4, 3, 6, 7], "the truth's 5 is the prediction's 3"),
    "a trimap": ([2, 1, 3], [0, 1, 1], "the truth's 2 is the prediction's 0"),
    "codes against indices": ([0, 10, 20, 30], [0, 1, 2, 3], "the truth's 10 is the prediction's 1"),
}


def numbered(truth_ids, pred_ids, right=0.85):
    truth, pred = masks(len(truth_ids), right=right)
    return np.uint8(truth_ids)[truth], np.uint8(pred_ids)[pred]


def auto(truth="gt", pred="out"):
    return segscore.evaluate(truth=truth, pred=pred, classes="auto").scores().miou


@GOOD_AND_WEAK
@pytest.mark.parametrize("name", OTHER_NUMBERS)
def test_other_numbers_are_named_as_the_files_hold_them(cli, name, right):
    *ids, words = OTHER_NUMBERS[name]
    result = cli("inspect", *write(*numbered(*ids, right)))
    assert (result.code, "segscore eval" in result.out) == (1, False)
    assert words in result.out
    with pytest.raises(segscore.InputError, match=words):
        auto()


@pytest.mark.parametrize("pred_ids", [[0, 2, 1, 3], [0, 1, 2, 4]])
def test_a_label_list_is_not_made_to_fit_by_dropping_the_background(cli, pred_ids):
    Path("dataset.json").write_text(json.dumps({"labels": {"background": 0, "a": 1, "b": 2, "c": 3}}))
    found = commands(cli, *write(*numbered([0, 1, 2, 4], pred_ids)))
    assert not any("one-based" in words for words in found)
    assert bool(found) == (pred_ids[-1] == 4)


@GOOD_AND_WEAK
@pytest.mark.parametrize(("name", "last"), [("BraTS2021_{:05}_seg", 4), ("BraTS-GLI-{:05}-000-seg", 3)])
def test_brats_against_the_order_of_nnunet(cli, name, last, right):
    for k, (truth, pred) in enumerate(zip(*numbered([0, 1, 2, last], [0, 2, 1, 3], right), strict=True)):
        save(Path(f"gt/{name.format(k)}.png"), truth)
        save(Path(f"out/{name.format(k)}.png"), pred)
    assert commands(cli, "gt", "out") == []
    assert "the truth's 'necrotic core' is the prediction's 'edema'" in cli("inspect", "gt", "out").out


def test_a_swap_among_many_classes_may_be_the_models_and_is_named(cli):
    truth, pred = numbered(range(24), [0, 2, 1, *range(3, 24)])
    assert mious(cli, *write(truth, pred)) == pytest.approx([miou(truth, pred)])
    assert "The truth's 1 is the prediction's 2, and the truth's 2 is" in cli("inspect", "gt", "out").out


@pytest.mark.parametrize("right", [0.85, 0.3, 0.15])
def test_auto_refuses_truth_from_one_with_void(cli, right):
    truth, pred = masks(5, right=right)
    stored, scored = with_void(truth + 1, 0)
    assert pytest.approx(miou(truth[scored], pred[scored])) in mious(cli, *write(stored, pred))
    with pytest.raises(segscore.InputError, match="the truth's 1 is the prediction's 0"):
        auto()


@pytest.mark.parametrize("right", [0.85, 0.3, 0])
def test_auto_refuses_a_gap_that_only_one_side_has(cli, right):
    write(*numbered([0, 1, 2, 4], [0, 1, 2, 3], right))
    with pytest.raises(segscore.InputError, match=r"the truth's 4 is the prediction's 3"):
        auto()


@pytest.mark.parametrize("right", [0.85, 0.3, 0])
@pytest.mark.parametrize("pred_ids", [[0, 1, 2, 3], [0, 1, 2, 0], [0, 1, 2, 2], [0, 0, 0, 0], [0, 0, 2, 3]])
def test_an_honest_model_is_scored_however_weak(cli, pred_ids, right):
    truth, pred = numbered([0, 1, 2, 3], pred_ids, right)
    assert mious(cli, *write(truth, pred))[0] == auto() == pytest.approx(miou(truth, pred))


@pytest.mark.parametrize("side", [0, 1])
def test_classes_against_one_foreground(cli, side):
    sides = masks(4)
    merged = miou(*(each > 0 for each in sides), [False, True])
    sides[side] = np.uint8(sides[side] > 0)
    found = mious(cli, *write(*sides))
    assert [found[0], found[-1]] == pytest.approx([miou(*sides), merged])


def test_a_prediction_that_shows_nothing_is_said_to(cli):
    for right in (0, 0.3):
        assert ("hardly better than chance" in cli("inspect", *write(*masks(4, right=right))).out) == (
            right == 0
        )


def test_sparse_labels_from_one_are_mostly_void(cli):
    truth, pred = masks(6)
    scored = masks(2, seed=1)[0] > 0
    assert mious(cli, *write(np.uint8(scored) * (truth + 1), pred)) == pytest.approx(
        [miou(truth[scored], pred[scored])]
    )


def test_a_value_that_one_file_is_tagged_with_is_a_class_in_another(cli):
    truth, pred = masks(2, samples=2)
    stored, scored = with_void(truth[0] + 1, 0)
    save(Path("gt/a.tif"), stored, nodata=0, **UTM)
    save(Path("out/a.tif"), pred[0] + 1, nodata=0, **UTM)
    save(Path("gt/b.tif"), with_void(truth[1] * 2, -99)[0], nodata=-99, **UTM)
    save(Path("out/b.tif"), pred[1] + 1, **UTM)
    *_, last = mious(cli, "gt", "out")  # The tagged zeros are background, and -99 is not scored.
    truth[0, ~scored], kept = 0, np.stack([np.ones_like(scored), scored])
    assert last == pytest.approx(miou(truth[kept], pred[kept]))


def test_a_tagged_background_is_not_dropped_because_the_prediction_has_another_tag(cli):
    truth, pred = (each[0] for each in masks(3))
    stored, scored = with_void(pred)
    files = save(Path("a.tif"), truth, nodata=0, **UTM), save(Path("b.tif"), stored, nodata=255, **UTM)
    found = mious(cli, *files)
    assert (len(found), found[1]) == (2, pytest.approx(miou(truth, np.where(scored, pred.astype(int), -1))))


COLORS = np.uint8([(9, 9, 200), (255, 0, 0), (0, 0, 0), (0, 255, 0), (0, 0, 255)])


def offered_table(cli):
    return cli("inspect", "gt", "out").out.partition("inspect again:\n")[2]


@GOOD_AND_WEAK
@pytest.mark.parametrize("side", ["truth", "pred"])
def test_the_table_gives_each_colour_the_id_that_the_other_side_has(cli, side, right):
    truth, pred = masks(5, right=right)
    stored, scored = with_void(truth) if side == "pred" else (COLORS[truth], np.ones(truth.shape, bool))
    write(stored, COLORS[pred] if side == "pred" else pred)
    Path("gt/class_dict.csv").write_text(offered_table(cli))
    assert mious(cli, "gt", "out") == pytest.approx([miou(truth[scored], pred[scored])])


def test_ids_that_the_prediction_does_not_show_are_left_to_fill_in(cli):
    truth, pred = masks(5)
    pred[pred == 3] = 0
    write(COLORS[truth], pred)
    table = offered_table(cli)
    Path("gt/class_dict.csv").write_text(table)
    assert commands(cli, "gt", "out") == []
    Path("gt/class_dict.csv").write_text(table.replace("?", "3"))
    assert mious(cli, "gt", "out") == pytest.approx([miou(truth, pred)])
