"""The output options, `segscore report` and `segscore compare`."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore import Labels
from segscore.storage import sample_log
from tests.helpers.runs import AWKWARD, PRED, TRUTH, counted, random_masks

NAMES = ["road", "car, van", "sky", "2", "bus"]


def words(text):
    return [line.split() for line in text.splitlines()]


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_terminal_shows_the_matrix_the_scores_and_the_worst_samples(cli):
    counted().save("run")
    result = cli("report", "run")
    lines = words(result.out)
    assert (result.code, result.err) == (0, "")
    assert lines[2:5] == words("0 8 2 0 0\n1 0 5 1 1\n2 1 0 6 0")
    assert all(
        line in lines for line in words("mIoU 0.5082\nper-sample mIoU 0.5349\nper-sample mean Dice 0.6301")
    )
    worst = lines[lines.index(["worst", "samples", "weighted", "IoU"]) + 2 :][:3]
    assert worst == words("b 0.4048\na 0.4500\nc 0.7500")


@pytest.mark.parametrize(("classes", "heading"), [(3, "class number 0"), (12, " 0  1  2"), (40, None)])
def test_the_matrix_is_printed_if_it_fits(cli, classes, heading):
    counted(
        [f"class number {k}" for k in range(classes)], [range(classes)], [[255, *range(1, classes)]], "a"
    ).save("run")
    lines = cli("report", "run").out.splitlines()
    assert max(map(len, lines)) <= 100
    assert lines[0].startswith("truth \\ prediction") == bool(heading)
    assert not heading or (heading in lines[0] and lines[0].endswith("no class"))


def test_json_alone_is_on_standard_output_and_the_hint_is_not(cli):
    counts = counted(pred=TRUTH + 1)
    counts.save("run")
    result = cli("report", "run", "--json", "-", "--csv", "rows.csv", "--html", "page.html")
    assert json.loads(result.out).items() > counts.scores().to_dict().items()
    assert "the labels look shifted by one" in result.err
    assert "mIoU" in cli("report", "run", "--json", "scores.json").out
    assert Path("scores.json").read_text() == result.out


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("road, sky", [0, 2]),
        ("car, van", [1]),
        ('sky, "car, van"', [1, 2]),
        ("0,4,", [0, 4]),
        ("1,2", [1, 3]),
    ],
)
def test_mean_over(cli, typed, meant):
    counted(NAMES).save("run")
    data = json.loads(cli("report", "run", "--mean-over", typed, "--absent", "one", "--json", "-").out)
    assert data.items() > counted(NAMES).scores("one", meant).to_dict().items()


def test_per_sample_means_follow_the_option_but_not_the_labels(cli):
    counted(Labels(5, absent="zero")).save("run")
    assert all(
        line in words(cli("report", "run").out) for line in words("mIoU 0.4066\nper-sample mIoU 0.5349")
    )
    assert ["per-sample", "mIoU", "0.6774"] in words(cli("report", "run", "--absent", "skip-empty-truth").out)


def test_csv(cli, monkeypatch):
    monkeypatch.setattr(sample_log, "_BLOCK_CELLS", 40)
    counts = counted(6, *random_masks(0), range(-2, 10))
    counts.save("run")
    cli("report", "run", "--csv", "rows.csv")
    rows, samples = read_csv("rows.csv"), counts.sample_scores()
    assert [(row["sample"], row["class"]) for row in rows] == [
        (str(k), c) for k in range(-2, 10) for c in "012345"
    ]
    for name in ("iou", "dice", "precision", "recall"):
        np.testing.assert_array_equal(
            [float(row[name] or "nan") for row in rows], getattr(samples, name).ravel()
        )
    totals = [
        sum(int(row[name]) for row in rows if row["class"] == "2")
        for name in ("intersection", "truth", "pred")
    ]
    assert totals == [counts.matrix[2, 2], counts.matrix[2].sum(), counts.matrix[:, 2].sum()]


def test_names_stay_text_in_the_csv_and_the_terminal(cli):
    ids = ["@SUM(A1)", " -2+3", "[bold]é\udcff\x1b[2J"]
    counted(AWKWARD, ids=ids).save("run")
    counted(AWKWARD, pred=TRUTH, ids=ids).save("perfect")
    for printed in (cli("report", "run", "--csv", "rows.csv").out, cli("compare", "run", "perfect").out):
        assert all(name in printed for name in AWKWARD[:3])
        assert "\x1b" not in printed
    rows = read_csv("rows.csv")
    assert [row["class"] for row in rows[:5]] == [AWKWARD[0], "'=1+1", *AWKWARD[2:]]
    assert [row["sample"] for row in rows[::5]] == ["'@SUM(A1)", "' -2+3", "[bold]é\\udcff\x1b[2J"]


def test_a_terminal_that_lacks_a_letter(tmp_path):
    counted(["路", "b", "c", "d", "e"]).save(tmp_path / "run")
    command = [sys.executable, "-m", "segscore", "report", tmp_path / "run"]
    assert b"\\u8def" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_the_file_behind_standard_output_is_not_replaced(tmp_path):
    counted().save(tmp_path / "run")
    (log := tmp_path / "log").write_text("earlier runs")
    with log.open("a") as file:
        command = [sys.executable, "-m", "segscore", "report", tmp_path / "run", "--json", log]
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, log.read_text()) == (1, "earlier runs")
    assert "prints to that file" in result.stderr


def test_report_merges_shards(cli):
    for k, name in enumerate("abc"):
        counted(5, TRUTH[k : k + 1], PRED[k : k + 1], name).save(name)
    counted().save("whole")
    assert cli("report", "a", "b", "c", "--save", "a").out == cli("report", "whole").out
    assert segscore.load("a").sample_scores().ids == ["a", "b", "c"]


def test_shared_ids_merge_with_drop_samples(cli):
    counted().save("north")
    counted(truth=PRED).save("south")
    refusal = cli("report", "north", "south").err
    assert all(part in refusal for part in ("south", "north", "'a', 'b', 'c'", "--drop-samples"))
    result = cli("report", "north", "south", "--drop-samples", "--save", "both", "--html", "page.html")
    assert "per-sample" not in result.out
    assert segscore.load("both").matrix.sum() == 2 * TRUTH.size
    assert "there are no intervals" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report nothing", "nothing: No such file"),
        ("report notes", "notes is not a file of segscore counts"),
        ("report run six", "cannot merge six with run: counts with different labels"),
        ("report pooled ./pooled", "pooled is given twice"),
        ("report run --absent none", "absent must be one of"),
        ("report run --mean-over car", "no class is named 'car'"),
        ("report run --mean-over 9", "outside 0..4"),
        ("report run --mean-over ,", "names no class"),
        ("report run --json out --csv ./out", "--json and --csv both name out"),
        ("report run --json out --html no/page", "there is no folder"),
        ("report run --save .", "it is a folder"),
        ("report run --csv -", "only --json"),
        ("report run --json run", "would overwrite the input run"),
        ("report pooled --json out --csv rows", "--csv needs counts per sample"),
        ("compare run pooled", "pooled has no counts per sample"),
        ("compare run six", "different labels"),
        ("compare run other", "only A has 'c'; only B has 'd'"),
        ("compare run run --clusters (", "regular expression"),
        ("compare run run --clusters [ab]", "in no cluster: 'c'"),
        ("compare run run --score dice", "headline"),
        ("compare run run --level 95", "between 0 and 1"),
    ],
)
def test_a_refusal_is_one_message_and_writes_nothing(cli, arguments, message):
    runs = {"run": counted(), "six": counted(6), "pooled": counted(ids=None), "other": counted(ids="abd")}
    for name, counts in runs.items():
        counts.save(name)
    Path("notes").write_text("mIoU 0.78")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(*arguments.split())
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_compare(cli):
    truth, pred = random_masks(0, samples=40)
    ids = [f"scan{k % 4}_patient{k // 4}" for k in range(40)]
    a, b = counted(6, truth, pred, ids), counted(6, truth, np.where(truth == 1, truth, pred), ids)
    a.save("a")
    b.save("b")
    assert cli("compare", "a", "b").out == f"A: a\nB: b\n\n{segscore.compare(a, b)}\n"
    options = "--score sample_mean_dice --level 0.9 --seed 3 --resamples 200 --absent one --mean-over 1,2"
    expected = segscore.compare(
        *(a, b, "sample_mean_dice"),
        **{"level": 0.9, "seed": 3, "resamples": 200, "absent": "one", "mean_over": [1, 2]},
        clusters=lambda name: name.split("_")[1],
    )
    assert expected.clusters == 10
    for pattern in (r"patient\d+", r"scan\d_(.*)"):
        result = cli("compare", "a", "b", *options.split(), "--clusters", pattern, "--json", "-")
        assert json.loads(result.out) == expected.to_dict()


def test_saving_over_an_input_never_loses_its_samples(cli):
    counted().save("run")
    counted(ids=None).save("pooled")
    for arguments in (["--drop-samples"], ["pooled"]):
        assert "without its samples" in cli("report", "run", *arguments, "--save", "run").err
    assert segscore.load("run").sample_scores().ids == list("abc")
