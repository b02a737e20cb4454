"""`--classes auto`, and the note for a number of classes that was guessed too high."""

import numpy as np
import pytest

import segscore
from tests.files.inspecting.following import masks, miou, with_void
from tests.helpers.masks import save
from tests.helpers.needs import need, real_data


def test_numbers_in_a_row_are_plain_classes(count):
    found, given = (count([0, 1, 2, 255], [0, 1, 1, 0], classes=each, ignore=255) for each in ("auto", 3))
    assert (found.labels, found.matrix.tolist()) == (given.labels, given.matrix.tolist())


def test_sparse_values_name_their_classes_and_one_that_is_only_predicted_counts(count, tmp_path):
    counts = count([10, 10, 30, 30], [10, 20, 30, 30], classes="auto", mean_over=["10", "30"])
    assert (counts.labels.names, counts.matrix.tolist()) == (
        ("10", "20", "30"),
        [[1, 1, 0], [0, 0, 0], [0, 0, 2]],
    )
    counts.save(tmp_path / "run")
    assert segscore.load(tmp_path / "run").scores().miou == 0.75


def test_on_the_command_line_with_a_measure(cli, tmp_path):
    files = save(tmp_path / "a.png", [0, 7, 7, 0]), save(tmp_path / "b.png", [0, 7, 0, 0])
    words = "--classes", "auto", "--no-background", "--scores", "nsd", "--tolerance", "7=9"
    assert cli("eval", *files, *words, "--require", "miou>=0.5", "--require", "sample_mean_nsd>=1").code == 0


def test_a_list_that_can_be_read_once(sides):
    for name, value in {"a": 1, "b": 2}.items():
        for folder in sides.values():
            save(folder / f"{name}.png", [0, value])
    assert segscore.evaluate(**sides, classes="auto", list=iter(["b"])).labels.names == ("0", "2")


@pytest.mark.parametrize(
    ("truth", "pred", "words"),
    [
        ([0, 1, 2, 255], [0, 1, 2, 2], "truth holds the value 255, which is probably no class.*ignore=255"),
        ([0, 1, 2, 2], [0, 1, 2, 255], "prediction holds the value 255.*ignore=255"),
        (np.int16([[0, 1, -1]]), [0, 1, 1], "ignore=-1"),
        (np.uint16([[0, 1, 65535]]), [0, 1, 1], "ignore=65535"),
        ([0, 1], np.float32([[0.2, 0.9]]), "the prediction holds scores"),
        ([0, 100, 200], [0, 1, 2], "the truth's 100 is the prediction's 1"),
        ([1, 2, 3], [0, 1, 2], "number their classes differently"),
    ],
)
def test_refusals(count, truth, pred, words):
    with pytest.raises(segscore.InputError, match=f"{words}.*segscore inspect"):
        count(truth, pred, ".npy", classes="auto")


def test_real_land_cover():
    need("rasterio")
    truth, pred = (real_data("landcover") / f"landcover{year}.tif" for year in (2001, 2015))
    counts = segscore.evaluate(truth=truth, pred=pred, classes="auto")
    assert ("".join(counts.labels.names), counts.scores().miou) == (
        "1235679",
        pytest.approx(0.839285, abs=1e-6),
    )


def test_256_classes_for_voc_are_not_silent(cli, tmp_path):
    truth, pred = (each[0] for each in masks(21))
    stored, scored = with_void(truth)
    files = {"truth": save(tmp_path / "a.png", stored), "pred": save(tmp_path / "b.png", pred)}
    result = cli("eval", *files.values(), "--classes", 256, "--save", "run")
    assert result.code == 0
    assert result.err == cli("report", "run").err
    assert result.err.startswith("Note: the truth holds the value 255")
    with pytest.warns(UserWarning, match="if 255 marks void, pass ignore=255"):
        segscore.evaluate(**files, classes=256)
    scores = segscore.evaluate(**files, classes=256, ignore=255).scores()
    assert (scores.miou, scores.to_dict()["hint"]) == (pytest.approx(miou(truth[scored], pred[scored])), None)


@pytest.mark.parametrize("values", [list(range(256)), [0, 128, 255], [0, 255], [3, 200, 251, 255]])
def test_256_real_classes_get_no_note(count, values):
    assert count(values, values, classes=256).scores().to_dict()["hint"] is None


def test_errors_about_values_point_to_inspect(count):
    with pytest.raises(segscore.InputError, match=r"pass ignore=255; `segscore inspect TRUTH PRED` says"):
        count([0, 1, 2, 255], [0, 1, 2, 2], classes=3)
