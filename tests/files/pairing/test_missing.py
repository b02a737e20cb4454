"""A truth that has no prediction: left out, or scored as all missed, and said so either way."""

import json
import pickle

import numpy as np
import pytest

import segscore
from segscore.files.formats.tiff import rasters
from tests.helpers.masks import UTM, save, stored
from tests.helpers.needs import link

TRUTH = np.array([[0, 0, 1, 1], [2, 2, 0, 255]], np.uint8)
PLAIN = {"classes": 3, "ignore": 255}


@pytest.fixture
def folders(sides):
    def write(end=".png", pred_end=None, truth=TRUTH, pred=TRUTH % 255, **options):
        for name in "abc":
            save(sides["truth"] / f"{name}{end}", truth, **options)
        save(sides["pred"] / f"b{pred_end or end}", pred, **options)
        return sides

    return write


def test_skip_scores_the_rest(folders):
    counts = segscore.evaluate(**folders(), **PLAIN, missing="skip")
    assert ([*counts.sample_scores().ids], counts.scores().miou) == (["b"], 1)


@pytest.mark.parametrize("end", [".png", ".npy", ".nii.gz", ".tif"])
def test_empty_misses_every_pixel_even_of_the_background(folders, end):
    counts = segscore.evaluate(**folders(end), **PLAIN, missing="empty")
    assert (counts.matrix.tolist(), counts.missed.tolist()) == (np.diag([3, 2, 2]).tolist(), [6, 4, 4])
    assert counts.sample_scores().dice.tolist() == [[0] * 3, [1] * 3, [0] * 3]


def test_empty_in_windows_and_aligned(folders, monkeypatch):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 256)
    large = np.tile(TRUTH, (32, 16))
    sides = folders(".tif", truth=large, pred=large % 255, tiled=True, blockxsize=16, blockysize=16, **UTM)
    for align in ("check", "truth"):
        counts = segscore.evaluate(**sides, **PLAIN, missing="empty", align=align)
        assert counts.missed.tolist() == [6 * 512, 4 * 512, 4 * 512]


@pytest.mark.parametrize(
    ("pred", "options"),
    [
        (np.uint8([[0, 0, 255]]), {"binary": True}),
        (np.float32([[0.1, 0.2, 0.9]]), {"binary": True, "threshold": 0.5}),
        (np.float32([[[1, 1, 0]], [[0, 0, 1]]]), {"binary": True, "pred_axis": 0}),
    ],
)
def test_the_predictions_options_do_not_reach_an_empty_one(folders, pred, options):
    sides = folders(".png", ".npy", np.uint8([[0, 0, 255]]), pred)
    counts = segscore.evaluate(**sides, **options, missing="empty")
    assert (counts.matrix.tolist(), counts.missed.tolist()) == ([[2, 0], [0, 1]], [4, 2])


def test_an_empty_prediction_has_the_worst_distance_and_gets_its_pictures(folders, tmp_path):
    options = {"scores": "hd95", "penalty": 99, "errors": tmp_path / "errors"}
    counts = segscore.evaluate(**folders(), **PLAIN, missing="empty", **options)
    assert counts.sample_scores().hd95.tolist() == [[99] * 3, [0] * 3, [99] * 3]
    counts.report(tmp_path / "page.html")
    assert stored(tmp_path / "errors/a.png").tolist() == [[1, 1, 1, 1], [1, 1, 1, 255]]


@pytest.mark.parametrize(
    ("way", "words", "entry"),
    [
        ("skip", "2 skipped", {"skipped": 2, "empty": 0}),
        ("empty", "2 scored as empty", {"skipped": 0, "empty": 2}),
    ],
)
def test_it_is_stated_and_saved(folders, cli, tmp_path, way, words, entry):
    outputs = "--json=out.json", "--html=out.html", "--save=run"
    result = cli("eval", *folders().values(), "--classes=3", "--ignore=255", "--missing", way, *outputs)
    counts = segscore.load("run")
    texts = (
        result.out,
        (tmp_path / "out.html").read_text(),
        cli("report", "run").out,
    )
    assert all(f"predictions: 2 missing ({words})" in text for text in texts)
    for data in (
        json.loads((tmp_path / "out.json").read_text()),
        pickle.loads(pickle.dumps(counts.scores())).to_dict(),
    ):
        assert data["coverage"]["missing_predictions"] == entry
    twice = (counts.without_samples() + counts.without_samples()).scores().to_dict()
    assert twice["coverage"]["missing_predictions"] == {name: 2 * count for name, count in entry.items()}


@pytest.mark.parametrize("way", ["skip", "empty"])
def test_nothing_else_is_excused(folders, way):
    sides, options = folders(), {**PLAIN, "missing": way}
    with pytest.raises(ValueError, match="listed, but no truth for 1"):
        segscore.evaluate(**sides, **options, list=["a", "b", "z"])
    with pytest.raises(ValueError, match="no prediction for 2 of 2"):
        segscore.evaluate(**sides, **options, list=["a", "c"])
    (sides["pred"] / "a.tga").write_bytes(b"")
    with pytest.raises(ValueError, match=r"\.tga files cannot be read"):
        segscore.evaluate(**sides, **options)
    (sides["pred"] / "a.tga").rename(sides["pred"] / "a_out.png")
    with pytest.raises(ValueError, match="no truth for 1 of the predictions: 'a_out'"):
        segscore.evaluate(**sides, **options)


def test_a_link_to_a_predicted_truth_is_not_missing(sides):
    save(sides["truth"] / "v1/a.png", [1])
    save(sides["pred"] / "a.png", [1])
    link(sides["truth"] / "latest", "v1")
    scores = segscore.evaluate(**sides, classes=2, missing="empty").scores()
    assert (scores.miou, "missing_predictions" in scores.to_dict()["coverage"]) == (1, False)


def test_another_word_is_refused(folders):
    with pytest.raises(ValueError, match="'error', 'skip', 'empty', not 'zero'"):
        segscore.evaluate(**folders(), **PLAIN, missing="zero")


def test_on_a_cluster(folders, cluster):
    counts = segscore.evaluate(**folders(), **PLAIN, missing="empty", scheduler=cluster.scheduler_address)
    assert counts.missed.tolist() == [6, 4, 4]


def test_an_absent_class_earns_a_missing_prediction_nothing(folders, cli):
    sides = folders(truth=np.uint8([[0, 2]]), pred=np.uint8([[0, 2]]))
    counts = segscore.evaluate(**sides, preset="brats2023", missing="empty")
    scores = counts.sample_scores("one")
    assert [each.mean("dice", first="samples") for each in (scores, scores.groups)] == pytest.approx(
        [1 / 3] * 2
    )
    assert segscore.table([counts], "sample_mean_dice", absent="one").values[0, 0] == pytest.approx(1 / 3)


def test_tables_and_the_csv_state_it(folders, cli, tmp_path):
    cli(
        "eval",
        *folders().values(),
        "--classes=3",
        "--ignore=255",
        "--missing=empty",
        "--csv=out.csv",
        "--save=run",
    )
    header, first, *_ = (tmp_path / "out.csv").read_text().splitlines()
    assert (header.split(",")[-3:-1], first.split(",")[-3:-1]) == (
        ["missing_skipped", "missing_empty"],
        ["0", "2"],
    )
    assert "2 scored as empty" in cli("table", "run").out


@pytest.mark.parametrize(("way", "words"), [("skip", "1 skipped"), ("empty", "1 scored as empty")])
def test_a_comparison_states_it(folders, cli, way, words):
    sides = folders()
    save(sides["pred"] / "c.png", TRUTH % 255)
    segscore.evaluate(**sides, **PLAIN, missing=way).save("run")
    assert f"predictions: 1 missing ({words})" in cli("compare", "run", "run").out


@pytest.mark.parametrize(("way", "hd95"), [("skip", [0]), ("empty", [99, 0, 99])])
def test_distances_from_a_cluster_are_saved_with_what_was_missing(folders, cluster, tmp_path, way, hd95):
    options = {"scores": "hd95", "penalty": 99, "scheduler": cluster.scheduler_address}
    segscore.evaluate(**folders(), **PLAIN, missing=way, **options).save(tmp_path / "run")
    counts = segscore.load(tmp_path / "run")
    assert counts.sample_scores().hd95[:, 1].tolist() == hd95
    assert sum(counts.scores().to_dict()["coverage"]["missing_predictions"].values()) == 2
