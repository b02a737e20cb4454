"""Masks of no known dataset: what `inspect` makes of their values."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.files.inspecting.following import (
    commands,
    masks,
    miou,
    mious,
    photograph,
    scores,
    with_void,
    write,
)
from tests.helpers.masks import UTM, optimised, save, with_palette
from tests.helpers.needs import need_program

TRUTH, PRED = masks(5)
RIGHT = miou(TRUTH, PRED)
VOID, SCORED = with_void(TRUTH)
RIGHT_WITH_VOID = miou(TRUTH[SCORED], PRED[SCORED])
OBJECT, FOUND = masks(2)
TWO = miou(OBJECT, FOUND)
TWO_WITH_VOID = miou(OBJECT[SCORED], FOUND[SCORED])
NOISE = np.random.default_rng(0).random(FOUND.shape)
SOFT = (FOUND + NOISE * 0.98 + 0.01) / 2
POOR = masks(5, right=0)[1]
GREYS = np.uint8([0, 60, 120, 180, 255])


CASES = {
    "plain": (TRUTH, PRED, [RIGHT]),
    "a useless prediction": (TRUTH, POOR, [miou(TRUTH, POOR)]),
    "nothing found": (OBJECT * 255, FOUND * 0, [miou(OBJECT, FOUND * 0)]),
    "void": (VOID, PRED, [RIGHT_WITH_VOID]),
    "void on both sides": (VOID, with_void(PRED)[0], [RIGHT_WITH_VOID]),
    "negative void": (with_void(TRUTH, -1)[0], PRED, [RIGHT_WITH_VOID]),
    "sparse codes": (TRUTH * 10 + 10, PRED * 10 + 10, [RIGHT]),
    "wide codes": (TRUTH.astype(np.int32) * 1000, PRED.astype(np.int64) * 1000, [RIGHT]),
    "floats": (TRUTH.astype(np.float32), PRED.astype(float), [RIGHT]),
    "NaN": (np.where(SCORED, TRUTH, np.nan), PRED, [RIGHT_WITH_VOID]),
    "greys with white": (
        GREYS[TRUTH],
        GREYS[PRED],
        [RIGHT, miou(TRUTH[TRUTH < 4], np.where(PRED == 4, -1, PRED.astype(int))[TRUTH < 4])],
    ),
    "truth from 1": (TRUTH + 1, PRED, [RIGHT]),
    "truth from 1, with void": (with_void(TRUTH + 1, 0)[0], PRED, [RIGHT_WITH_VOID]),
    "predictions from 1": (TRUTH, PRED + 1, [RIGHT]),
    "both from 1": (TRUTH + 1, PRED + 1, [RIGHT]),
    "both from 1, with void": (
        with_void(TRUTH + 1, 0)[0],
        PRED + 1,
        [miou(with_void(TRUTH + 1, 0)[0], PRED + 1), RIGHT_WITH_VOID],
    ),
    "void as the last number": (
        with_void(TRUTH, 5)[0],
        PRED,
        [miou(with_void(TRUTH, 5)[0], PRED), RIGHT_WITH_VOID],
    ),
    "white": (OBJECT * 255, FOUND * 255, [TWO]),
    "white against 1": (OBJECT * 255, FOUND, [TWO]),
    "1 against white": (OBJECT, FOUND * 255, [TWO]),
    "bits": (OBJECT.astype(bool), FOUND * 255, [TWO]),
    "void against white": (with_void(OBJECT)[0], FOUND * 255, [TWO_WITH_VOID]),
    "two classes and void": (with_void(OBJECT)[0], FOUND, [TWO_WITH_VOID]),
    "a trimap": (with_void(OBJECT * 255, 128)[0], FOUND * 255, [TWO_WITH_VOID]),
    "soft": (OBJECT * 255, (SOFT * 256).astype(np.uint8), [TWO]),
    "soft against 1 and void": (with_void(OBJECT)[0], (SOFT * 256).astype(np.uint8), [TWO_WITH_VOID]),
    "a few greys at the rim": (OBJECT * 255, np.where(NOISE < 0.1, FOUND * 127 + 64, FOUND * 255), [TWO]),
    "soft in 16 bits": (OBJECT, (SOFT * 65536).astype(np.uint16), [TWO]),
    "smoothed truth": (
        np.where(NOISE < 0.03, (OBJECT + NOISE * 30) * 128, OBJECT * 255).astype(np.uint8),
        FOUND,
        [TWO],
    ),
    "probabilities": (OBJECT, SOFT, [TWO]),
    "logits": (OBJECT, SOFT * 20 - 10, [TWO]),
    "1 in some files, and white in others": (
        OBJECT * np.uint8([1, 255, 1, 255])[:, None, None],
        FOUND,
        [miou(OBJECT[(kept := (OBJECT == 0) | (np.arange(4) % 2 == 0)[:, None, None])], FOUND[kept]), TWO],
    ),
    "-1 and 1": (OBJECT.astype(np.int8) * 2 - 1, FOUND.astype(np.int8) * 2 - 1, [TWO]),
    "greys as RGB": (np.stack([OBJECT * 255] * 3, -1), FOUND, [TWO]),
    # No command is better than a wrong one.
    "other codes on each side": (GREYS[TRUTH], PRED, []),
    "classes in another order": (TRUTH, np.uint8([0, 2, 3, 4, 1])[PRED], []),
    "negative classes": (TRUTH.astype(np.int8) - 2, PRED.astype(np.int8) - 2, []),
    "classes against white": (TRUTH, (PRED > 0) * np.uint8(255), []),
    "inverted": (255 - OBJECT * 255, FOUND, []),
    "scores for many classes": (TRUTH, SOFT, []),
    "photographs": (photograph(*TRUTH.shape), PRED, []),
    "photographs as predictions": (TRUTH, photograph(*TRUTH.shape, 3), []),
    "grey photographs as predictions": (TRUTH, photograph(*TRUTH.shape), []),
}


@pytest.mark.parametrize("name", CASES)
def test_values(cli, name):
    truth, pred, right = CASES[name]
    ends = [".png" if each.dtype in (np.uint8, np.uint16, bool) else ".npy" for each in (truth, pred)]
    assert mious(cli, *write(truth, pred, ends)) == pytest.approx(right)


def test_a_useless_prediction_cannot_tell_where_the_truth_starts(cli):
    found = mious(cli, *write(TRUTH + 1, POOR))
    assert len(found) > 1
    assert pytest.approx(miou(TRUTH, POOR)) in found


def test_a_mediocre_prediction_that_lacks_the_last_class_still_shows_a_shift(cli):
    truth, pred = masks(12, right=0.35)
    pred[pred > 9] = 0
    assert pytest.approx(miou(truth, pred)) in mious(cli, *write(truth + 1, pred))


def test_one_pixel_of_one_file_is_seen(cli):
    truth, pred = masks(3, samples=300, shape=(128, 128))
    truth[171, 5, 7], truth[172, 9, 9], pred[173, 1, 1] = 255, 3, 4
    assert mious(cli, *write(truth, pred)) == pytest.approx([miou(truth[truth < 255], pred[truth < 255])])


def test_one_hot_files_get_no_command(cli):
    assert (
        commands(cli, *write(np.eye(5, dtype=np.uint8)[TRUTH], np.eye(5, dtype=np.uint8)[PRED], [".npy"] * 2))
        == []
    )
    assert "one-hot" in cli("inspect", "gt", "out").out


def test_masks_as_jpeg(cli):
    blocks = [each.repeat(4, 1).repeat(4, 2) for each in (OBJECT, FOUND)]
    assert mious(cli, *write(blocks[0] * 255, blocks[1], (".jpg", ".png"))) == pytest.approx([TWO])


def test_black_and_white_gifs(cli):
    assert mious(cli, *write(OBJECT * 255, FOUND * 255, (".gif", ".png"))) == pytest.approx([TWO])


def test_a_colour_that_only_a_late_file_has_is_seen(cli):
    colors = np.uint8([(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128)])
    truth, pred = (colors[each] for each in masks(5, samples=60))
    truth[40, 0, 0] = 1, 2, 3
    [words] = commands(cli, *write(truth, pred))
    assert words[3:] == ["--preset", "voc", "--unknown-colors", "void"]
    assert cli(*words).code == 0


def test_smaller_predictions(cli):
    assert mious(cli, *write(TRUTH, PRED[:, ::2, ::2])) == pytest.approx([RIGHT])


def test_a_tagged_background_has_two_readings(cli):
    found = mious(cli, *write(OBJECT, FOUND, [".tif"] * 2, nodata=0, **UTM))
    assert found == pytest.approx([FOUND[OBJECT > 0].mean(), TWO])


def test_palettes_that_display_or_rank(cli):
    write(TRUTH, PRED)
    for k in range(4):
        with_palette(Path(f"shown/{k}.png"), TRUTH[k], [0, 50, 100, 150, 200])
        optimised(save(Path(f"packed/{k}.png"), np.tile(VOID[k], (8, 8))))
        save(Path(f"tiled/{k}.png"), np.tile(PRED[k], (8, 8)))
    assert mious(cli, "shown", "out") == pytest.approx([RIGHT])
    assert mious(cli, "packed", "tiled") == pytest.approx([RIGHT_WITH_VOID])


def test_colours_of_no_dataset_get_a_table_to_fill_in(cli):
    colors = np.uint8([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (9, 9, 200)])
    roots = write(colors[TRUTH], colors[PRED])
    assert commands(cli, *roots) == []
    table = cli("inspect", *roots).out.partition("inspect again:\n")[2]
    Path("gt/class_dict.csv").write_text(table)
    assert mious(cli, *roots) == pytest.approx([RIGHT])


def test_pure_colours_on_black_are_no_presets(cli):
    colors = np.uint8([(0, 0, 0), (255, 0, 0), (0, 255, 0)])
    assert commands(cli, *write(*(colors[each] for each in masks(3)))) == []


def test_colours_of_a_preset(cli):
    colors = np.uint8([(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128)])
    [result] = scores(cli, *write(colors[TRUTH], PRED))
    assert (result["miou"], result["encodings"]["preset"]) == (pytest.approx(RIGHT), "voc")


def test_values_that_fit_presets_by_chance_name_them_and_use_none(cli):
    roots = write(*masks(8))
    assert commands(cli, *roots) == [["eval", "gt", "out", "--classes", "8"]]
    assert "the values would fit loveda" in cli("inspect", *roots).out


def test_values_of_brats_under_other_names_have_two_readings(cli):
    truth, pred = (np.uint8([0, 1, 2, 4])[each] for each in masks(4, shape=(12, 10, 8)))
    found = mious(cli, *write(truth, pred, [".nii.gz"] * 2))
    assert found == pytest.approx([miou(truth, pred), miou(truth, pred, [1, 2, 4])])


@pytest.mark.parametrize(
    ("image", "mask"), [("{}.jpg", "{}.png"), ("{}.png", "{}_gt.png"), ("images/{}.png", "masks/{}.png")]
)
def test_photographs_beside_the_masks(cli, image, mask):
    for k in range(4):
        save(Path("set", image.format(f"im{k}")), photograph(24, 32, 3))
        save(Path("set", mask.format(f"im{k}")), TRUTH[k])
        save(Path(f"out/im{k}.png"), PRED[k])
    assert mious(cli, "set", "out") == mious(cli, "set", pred="out") == pytest.approx([RIGHT])


def test_two_raters_have_a_command_each(cli):
    for k in range(4):
        save(Path(f"gt/{k}_first.png"), TRUTH[k])
        save(Path(f"gt/{k}_second.png"), PRED[k])
        save(Path(f"out/{k}.png"), PRED[k])
    assert mious(cli, "gt", "out") == pytest.approx([RIGHT, 1])


def test_what_is_there_is_said_even_if_nothing_pairs(cli):
    save(Path("gt/a.png"), [0, 0, 1, 255])
    save(Path("out/x.png"), [0, 1])
    save(Path("out/y.png"), [0, 1])
    result = cli("inspect", "gt", "out")
    assert result.code == 1
    for words in ("0: 50.0%, 1: 25.0%, 255: 25.0%", "probably 255", "2 .png", "no prediction for 1 of 1"):
        assert words in result.out


def test_damaged_and_absent_files_are_named(cli):
    write(TRUTH, PRED)
    Path("out/2.png").write_bytes(Path("out/2.png").read_bytes()[:50])
    assert commands(cli, "gt", "out") == []
    assert f"cannot read the prediction {Path('out/2.png')}" in cli("inspect", "gt", "out").out
    assert "the prediction nowhere does not exist" in cli("inspect", "gt", "nowhere").err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell, and names that Windows forbids")
@pytest.mark.parametrize("name", ["it's $(touch x) *", "-gt", "a\x1b[2J\nsegscore eval 'b\\", "[bold]é"])
def test_names_stay_text_and_the_command_survives_a_shell(cli, name):
    need_program("bash")
    for k in range(2):
        save(Path(name, f"{k}{name}.png"), TRUTH[k])
        save(Path("out", f"{k}.png"), PRED[k])
    text = cli("inspect", "--", name, "out").out
    assert "\x1b" not in text
    [line] = [line for line in text.splitlines() if line.startswith("segscore eval")]
    line = line.replace("segscore", '"$PYTHON" -m segscore', 1)
    run = subprocess.run(
        ["bash", "-c", line], env={**os.environ, "PYTHON": sys.executable}, capture_output=True, text=True
    )
    assert f"{miou(TRUTH[:2], PRED[:2]):.4f}" in run.stdout
    assert not Path("x").exists()


def test_tiles_whose_no_data_tags_differ(cli):
    truth, pred = (10 * each + 11 for each in masks(5))
    truth[:, :2] = 255
    for k in range(len(truth)):
        save(Path("truth", f"{k}.tif"), truth[k], nodata=255 if k else None)
        save(Path("pred", f"{k}.tif"), pred[k])
    assert ["--ignore" in each for each in commands(cli, "truth", "pred")] == [True]
    truth[0, :2] = 0
    save(Path("truth", "0.tif"), truth[0], nodata=0)
    save(Path("truth", "1.tif"), np.where(truth[1] == 255, -9999, truth[1].astype(np.int16)), nodata=-9999)
    assert "number their classes differently" not in cli("inspect", "truth", "pred").out
