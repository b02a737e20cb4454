"""The per-case table, in Python and in each output, and lists of classes."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.scoring.means import statistics
from tests.helpers.masks import save
from tests.helpers.needs import need
from tests.helpers.runs import random_masks

NAMES = ["background", "oedema", "core", "enhancing", "unused", "spare"]
TRUTH, PRED = (side.astype(np.uint8) for side in random_masks(1, classes=4, pixels=(5, 6, 7)))
RUN = "eval", "truth", "pred", "--labels", "labels.toml"


def dice(classes):
    truth, pred = (np.isin(side, classes).reshape(len(side), -1) for side in (TRUTH, PRED))
    with np.errstate(invalid="ignore"):
        return 2 * (truth & pred).sum(1) / (truth.sum(1) + pred.sum(1))


@pytest.fixture
def volumes(cli):
    for k in range(len(TRUTH)):
        save(Path("truth", f"{k:02}.npy"), TRUTH[k]), save(Path("pred", f"{k:02}.npy"), PRED[k])
    Path("labels.toml").write_text(
        f"classes = {json.dumps(NAMES)}\n[groups]\nwhole = [1, 2, 3]\ninner = [2, 3]\n"
    )


def test_statistics_against_numpy(backend):
    found = backend.count(5, truth=TRUTH, pred=PRED, ids=range(len(TRUTH))).sample_scores().statistics("dice")
    values = np.transpose([dice(k) for k in range(4)])
    assert np.isnan(values).any()
    assert found["cases"].tolist() == [*(values == values).sum(0), 0]
    assert_allclose(
        [found[name][:4] for name in ("mean", "sd")], [np.nanmean(values, 0), np.nanstd(values, 0, ddof=1)]
    )
    ends = [found[name] for name in ("min", "q1", "median", "q3", "max")]
    assert_allclose(np.array(ends)[:, :4], np.nanpercentile(values, [0, 25, 50, 75, 100], axis=0))
    assert np.isnan([each[4] for each in (*ends, found["mean"], found["sd"])]).all()


def test_infinite_cases_stay_in():
    found = statistics(
        np.array([[1, 2, 3, math.inf, math.nan], [7, *[math.nan] * 4], [math.inf] * 5]).T.copy()
    )
    inf, nan = math.inf, math.nan
    expected = {
        "mean": [inf, 7, inf],
        "sd": [nan] * 3,
        "median": [2.5, 7, inf],
        "q3": [inf, 7, inf],
        "infinite": [1, 0, 5],
    }
    np.testing.assert_equal({name: found[name] for name in expected}, expected)


def test_volumes_get_the_table_in_every_output(cli, volumes):
    shown = cli(*RUN, "--no-background", "--json", "a.json", "--csv", "a.csv", "--save", "a").out
    pooled, cases = shown.split("Per case")
    assert "Pooled over all pixels" in pooled
    assert "2 classes in neither input: unused, spare" in pooled
    assert shown.count("unused") == 1
    rows = {line.split("  ")[0]: line.split() for line in cases.splitlines()}
    data, table = (
        json.loads(Path("a.json").read_text())["per_sample"],
        list(csv.DictReader(Path("a.csv").read_text().splitlines())),
    )
    for name, classes, kind, own, k in (
        ("core", 2, "class", data, 2),
        ("inner", [2, 3], "group", data["groups"], 1),
    ):
        values = dice(classes)[dice(classes) >= 0]
        low, median, high = (f"{each:.4f}" for each in np.percentile(values, [25, 50, 75]))
        spread = [f"{values.mean():.4f}", "±", f"{values.std(ddof=1):.4f}", median, low, "to", high]
        assert rows[name][1:9] == [str(len(values)), *spread]
        assert rows[name][9:] == [str(own[case][k]) for case in ("pred_empty", "truth_empty", "both_empty")]
        assert own["statistics"]["dice"]["sd"][k] == pytest.approx(values.std(ddof=1))
        cells = [float(row["dice"] or "nan") for row in table if (row["class"], row["kind"]) == (name, kind)]
        assert_allclose(cells, dice(classes))
    mean = np.mean([np.nanmean(dice(k)) for k in (1, 2, 3)])
    assert rows["mean over classes"][-1] == f"{mean:.4f}"
    assert data["mean_sample_dice"] == pytest.approx(mean) != data["sample_mean_dice"]
    assert list(table[0])[-1] == "kind"
    assert cli("report", "a").out == shown
    low, high = segscore.load("a").interval("mean_sample_dice")
    assert low < mean < high


def test_images_get_it_once_a_per_sample_score_is_asked_for(cli):
    for k in range(3):
        save(Path("truth", f"{k}.png"), TRUTH[k, 0]), save(Path("pred", f"{k}.png"), PRED[k, 0])
    for scores, tables in (("iou", []), ("iou,sample_recall", ["IoU", "recall"]), ("hd", ["HD (pixels)"])):
        shown = cli("eval", "truth", "pred", "--classes", 4, "--scores", scores).out
        assert [line.split(" per case")[0] for line in shown.splitlines() if " per case " in line] == tables


def test_a_stack_is_a_volume(cli):
    need("tifffile").imwrite("a.tif", TRUTH[0])
    assert "Dice per case" in cli("eval", "a.tif", "a.tif", "--classes", 4).out


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (["--no-background"], [1, 2, 3, 4, 5]),
        (["--mean-over", "1-3"], [1, 2, 3]),
        (["--mean-over", "inner, 0-1", "--no-background"], [1, 2, 3]),
        (["--mean-over", "oedema", "--mean-over", "4 - 5"], [1, 4, 5]),
        (["--ignore", "inner,background"], [1, 4, 5]),
        (["--ignore", "2-3,250-255"], [0, 1, 4, 5]),
    ],
)
def test_ranges_names_and_groups(cli, volumes, options, kept):
    assert json.loads(cli(*RUN, *options, "--json", "-").out)["mean_over"] == [NAMES[k] for k in kept]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mean-over", "3-1"], "runs backwards"),
        (["--mean-over", "1-9"], "outside 0..5"),
        (["--mean-over", "outer"], "the groups are 'whole', 'inner'"),
        (["--mean-over", "0", "--no-background"], "over no class"),
        (["--ignore", "0-9999999"], "at most 65,536"),
        (["--ignore", "1.5"], "whole numbers"),
    ],
)
def test_bad_lists(cli, volumes, options, message):
    assert message in cli(*RUN, *options).err


def test_a_class_is_ignored_by_all_of_its_raw_ids(count):
    counts = count(
        [7, 26, 24, 7], [0, 0, 11, 13], preset="cityscapes", ignore=["vehicle", "sky"], mean_over="0-11"
    )
    assert (counts.matrix.sum(), counts.scores().miou) == (3, 0.75)


def test_classes_that_are_named_by_their_codes_never_go_by_index():
    codes = Labels(["1", "2", "3", "5", "6"])
    assert (codes.indices("1-4"), codes.indices(["0-2", "6"])) == ((0, 1, 2), (0, 1, 4))
    with pytest.raises(ValueError, match="no class is named '4'"):
        codes.indices("4")
    assert Labels(["1", "a-b", "c"]).indices(["a-b", "2"]) == (1, 2)
    with pytest.raises(ValueError, match="could be names or indices"):
        Labels(["1", "a-b", "c"]).indices("1-2")


def test_frames():
    need("pandas")
    counts = ConfusionMatrix(Labels(NAMES, groups={"inner": [2, 3]}), measures=[segscore.measures.Surface()])
    counts.update(truth=TRUTH, pred=PRED, ids=range(len(TRUTH)))
    pooled, samples = counts.scores(), counts.sample_scores()
    assert pooled.to_frame().index.tolist() == NAMES
    np.testing.assert_equal(
        pooled.to_frame()[["dice", "support"]].to_numpy().T, [pooled.dice, pooled.support]
    )
    assert pooled.groups.to_frame().loc["inner", "iou"] == pooled.groups.iou[0]
    np.testing.assert_equal(
        samples.to_frame().xs("core", level="class")["hd95"].to_numpy(), samples.hd95[:, 2]
    )
    assert_allclose(samples.groups.to_frame()["dice"], dice([2, 3]))


def test_a_scheme_with_ids_takes_no_range(tmp_path):
    scheme = tmp_path / "a.toml"
    scheme.write_text('classes = [{name = "a", ids = [1]}, {name = "b", ids = [0]}]\nmean_over = ["1-1"]')
    with pytest.raises(ValueError, match="could be ids or indices"):
        segscore.preset(scheme, truth="raw")
