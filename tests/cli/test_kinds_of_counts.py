"""Each command and output, for channels, curves and calibration: it works, or says why it cannot."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

import segscore
from tests.helpers.channels import IDS, NAMES, from_arrays, overlapping, plain, stacks, structures
from tests.helpers.needs import need

MASKS, SCORES = overlapping((20, 30))
SOFT = ("eval", "vessels", "soft", "--binary")
# The arrays of each kind of counts, its headline in the JSON, and that one's title.
KINDS = {
    "matrix": ("miou", "mIoU"),
    "channels": ("miou", "mIoU"),
    "curves": ("mean_auroc", "AUROC"),
    "calibration": ("ece", "ECE"),
}


def counted(kind, part=slice(None), scores=SCORES):
    masks, scores, ids = MASKS[part], scores[part], IDS[part]
    if kind == "matrix":
        counts = segscore.ConfusionMatrix(NAMES)
        counts.update(truth=masks.argmax(1), logits=scores, ids=ids)
    elif kind == "channels":
        counts = segscore.MultiLabel(NAMES)
        counts.update(truth=masks, logits=scores, threshold=0.5, ids=ids)
    elif kind == "curves":
        counts = segscore.Curves(NAMES, multilabel=True)
        counts.update(truth=masks, logits=scores)
    else:
        counts = segscore.Calibration(NAMES)
        counts.update(truth=masks.argmax(1), logits=scores)
    return counts


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def soft(cli):
    plain(Path("vessels"), 255 * MASKS[:, 0], ".png")
    plain(Path("soft"), (255 * SCORES[:, 0]).astype(np.uint8), ".png")
    curves = segscore.Curves()
    curves.update(truth=MASKS[:, 0], logits=(255 * SCORES[:, 0]).astype(np.uint8))
    return curves.scores()


@pytest.mark.parametrize("kind", KINDS)
def test_report_merges_and_writes_everything(cli, kind):
    name, title = KINDS[kind]
    counted(kind, slice(1)).save("a")
    counted(kind, slice(1, 4)).save("b")
    right = getattr(counted(kind).scores(), name)
    outputs = "--json", "r.json", "--csv", "r.csv", "--html", "r.html", "--save", "r", "--title", "<mine>"
    result = cli("report", "a", "b", *outputs, "--require", f"{name}>={right - 1e-6}")
    assert (result.code, result.err) == (0, "")
    page = Path("r.html").read_text("utf-8")
    for text in (result.out, page):
        assert title in text
        assert f"{right:.4f}" in text
    assert ("<mine>" in result.out, "<mine>" in page) == (True, False)
    assert json.loads(Path("r.json").read_text())[name] == right
    assert len(rows_of("r.csv")) == {"curves": 3, "calibration": 1}.get(kind, 12)
    again = segscore.load("r")
    assert (type(again), again.title, getattr(again.scores(), name)) == (type(counted(kind)), "<mine>", right)
    assert cli("report", "r", "--drop-samples", "--require", f"{name}>{right + 1e-6}").code == 3


@pytest.mark.parametrize("kind", KINDS)
def test_tables_and_comparisons(cli, kind):
    runs = {"good": counted(kind), "poor": counted(kind, scores=SCORES[::-1] * 9)}
    for name, counts in runs.items():
        counts.save(name)
    table = list(csv.reader(cli("table", "poor", "good", "--format", "csv").out.splitlines()))
    right = [(name, getattr(counts.scores(), KINDS[kind][0])) for name, counts in runs.items()]
    assert [(row[0], pytest.approx(float(row[1]))) for row in table[1:]] == right
    for form in ("text", "markdown", "latex"):
        assert (
            KINDS[kind][1] in cli("table", "poor", "good", "--format", form, "--per-class", "--percent").out
        )
    result = cli("compare", "good", "poor")
    if kind in ("matrix", "channels"):
        assert f"{right[1][1] - right[0][1]:+.4f}" in result.out
    else:
        assert "have no samples for a paired test; `segscore table`" in result.err
    counted(kind, slice(2)).save("part")
    assert "the runs have different" in cli("table", "good", "part").err


@pytest.mark.parametrize("kind", KINDS)
def test_plots(kind):
    need("matplotlib").use("Agg")
    pyplot, scores = need("matplotlib.pyplot"), counted(kind).scores()
    if kind == "channels":
        with pytest.raises(ValueError, match="channels"):
            scores.plot()
    assert (scores.plot("iou") if kind == "channels" else scores.plot()).axes[0].has_data()
    pyplot.close("all")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("report curves channels", "counts of Curves (for masks) cannot be added with counts of MultiLabel"),
        ("table matrix channels", "counts of ConfusionMatrix cannot be compared with counts of MultiLabel"),
        ("table curves calibration", "cannot be compared with counts of Calibration"),
        ("report matrix --scores auroc", "auroc is a score of Curves"),
        ("report curves --require ece<0.1", "ece is a score of Calibration"),
        ("compare matrix matrix --score auroc", "auroc is a score of Curves"),
        ("table channels --scores auroc", "auroc is a score of Curves"),
        ("report curves --scores dice", "dice is a score of masks"),
        ("table calibration --scores miou", "miou is a score of masks"),
        ("report channels --require kappa>0", "kappa needs one class per pixel"),
        ("table channels --scores kappa", "kappa needs one class per pixel"),
        ("compare channels channels --score kappa", "kappa needs one class per pixel"),
        ("report curves --by a", "have no samples to divide up; for the whole run, leave out --by"),
        ("report calibration --absent one", "have no policy for absent classes"),
        ("report channels --no-background", "would leave out 'liver'"),
        ("report curves --require mean_auroc[liver]>0", "for a class, name a score such as auroc"),
    ],
)
def test_refusals(cli, words, message):
    for kind in set(KINDS).intersection(words.split()):
        counted(kind).save(kind)
    result = cli(*words.split())
    assert (result.code, result.out) == (1, "")
    assert message in result.err


def test_curves_by_class(cli):
    counted("curves").save("a")
    counted("curves", scores=1 - SCORES).save("b")
    right = counted("curves").scores()
    result = cli("report", "a", "--mean-over", "rib_2", "--require", "auroc[liver]>0.99", "--json", "-")
    assert (result.code, json.loads(result.out)["mean_auroc"]) == (3, right.auroc[1])
    assert f"liver is {right.auroc[0]:.10g}" in result.err
    runs = {name: segscore.load(name) for name in "ba"}
    table = segscore.table(runs, ["fpr95", "best_threshold"], per_class=True, mean_over=["liver"])
    assert (table.runs, table.columns) == (("a", "b"), ("mean_fpr95", "fpr95/liver", "best_threshold/liver"))
    assert table.values[0].tolist() == [right.fpr95[0], right.fpr95[0], right.best_threshold[0]]
    assert table.best.tolist() == [[True, True, False], [False] * 3]


def test_soft_masks_need_no_threshold(cli, soft):
    result = cli(
        *SOFT, "--scores", "auroc,best_dice", "--no-background", "--json", "r.json", "--csv", "r.csv"
    )
    data, [row] = json.loads(Path("r.json").read_text()), rows_of("r.csv")
    for name in ("auroc", "average_precision", "fpr95", "best_dice", "best_threshold"):
        assert data[name] == float(row[name]) == getattr(soft, name)
    assert "files: 8 scored" in result.out
    assert data["sources"][0]["options"] == {"binary": True}


@pytest.mark.parametrize("power", [1, 9])
def test_the_printed_threshold_gives_the_best_dice(cli, soft, power):
    plain(Path("floats"), (SCORES[:, 0] ** power).astype(np.float16).astype(float), ".npy")
    run = "eval", "vessels", "floats", "--binary"
    printed = re.search(
        r"^foreground.* (\S+) +\S+$", cli(*run, "--scores", "best_threshold").out, re.MULTILINE
    )
    data = json.loads(cli(*run, "--threshold", printed[1], "--scores", "best_dice", "--json", "-").out)
    assert (data["dice"][1], float(printed[1])) == (data["best_dice"], data["best_threshold"])


def test_curves_beside_the_matrix(cli, soft):
    plain_run = json.loads(cli(*SOFT, "--threshold", 127, "--scores", "hd95", "--json", "-").out)
    run = *SOFT, "--threshold", 127, "--scores", "auroc,hd95", "--surface", "deepmind"
    outputs = "--json", "r.json", "--csv", "r.csv", "--html", "r.html", "--errors", "maps", "--by", "[a-d]"
    result = cli(*run, *outputs, "--require", "auroc>0.6", "--require", "miou>0.99")
    data = json.loads(Path("r.json").read_text())
    assert (result.code, [each["met"] for each in data["requirements"]]) == (3, [True, False])
    assert data["auroc"] == soft.auroc
    assert [name for name in plain_run if data[name] != plain_run[name]] == ["sources"]
    assert [row["pooled_auroc"] for row in rows_of("r.csv")[:2]] == ["", str(soft.auroc)]
    page = Path("r.html").read_text("utf-8")
    for text in (result.out, page):
        assert f"{soft.auroc:.4f}" in text
        assert f"{data['miou']:.4f}" in text
    assert page.count("<polyline") == 2
    assert "--save keeps one kind of counts" in cli(*run, "--save", "r").err
    assert "--threshold" in cli(*SOFT, "--scores", "auroc,dice").err


def test_three_kinds_from_scores_per_class(cli):
    probabilities = (SCORES + 0.1) / (SCORES + 0.1).sum(1, keepdims=True)
    labels = MASKS.argmax(1).astype(np.uint8)
    sides = plain(Path("truth"), labels, ".png"), plain(Path("pred"), probabilities, ".npy")
    run = "eval", *sides, "--classes", 3, "--pred-axis", 0, "--no-background", "--json", "-"
    data, curves = json.loads(cli(*run, "--scores", "ece,miou,auroc").out), segscore.Curves(3)
    curves.update(truth=labels, logits=probabilities)
    assert data["mean_auroc"] == curves.scores([1, 2]).mean_auroc
    assert data["pixel_accuracy"] == pytest.approx(np.mean(SCORES.argmax(1) == labels))
    assert sum(data["calibration"]["support"]) == labels.size
    assert json.loads(cli(*run, "--scores", "ece,auroc").out)["ece"] == data["ece"]


def test_eval_of_channels(cli):
    sides = stacks(Path("truth"), MASKS, ".tif"), stacks(Path("pred"), SCORES, ".tif")
    run = "eval", *sides, "--multilabel", "--classes", ",".join(NAMES)
    outputs = "--csv", "r.csv", "--html", "r.html", "--save", "r", "--by", "[a-d]"
    result = cli(*run, "--threshold", 0.5, "--scores", "dice,hd95,auroc", *outputs[:4], *outputs[6:])
    right = from_arrays(MASKS, SCORES > 0.5)
    assert (result.code, result.err) == (0, "")
    assert f"{right.scores().micro_dice:.4f}" in result.out
    assert [float(row["dice"]) for row in rows_of("r.csv")] == right.sample_scores().dice.ravel().tolist()
    assert (
        "no value lies above --threshold 1," in cli(*run, "--threshold", 1, "--pred-ids=index", *outputs).err
    )
    assert "would leave out 'liver'" in cli(*run, "--threshold", 0.5, "--no-background").err


def test_eval_of_structures_against_a_label_map(cli):
    labels = MASKS.argmax(1).astype(np.uint8)
    sides = plain(Path("truth"), labels), structures(Path("pred"), MASKS[:, 1:], names=["x", "y"])
    run = "eval", *sides, "--classes", "air,x,y", "--pred-pattern", "{id}/{class}.nii.gz"
    for means, names in ((["--no-background"], ["x", "y"]), (["--mean-over", "2"], ["y"])):
        data = json.loads(cli(*run, *means, "--json", "-").out)
        assert (data["classes"], data["mean_over"], data["recall"]) == (["x", "y"], names, [1, 1])
    assert "would overwrite the input" in cli(*run, "--save", "pred/b/y.nii.gz").err


def test_saved_jobs_of_soft_masks_merge(cli, soft):
    for job, ids in (("first", "a"), ("second", "b\nc\nd")):
        Path("ids").write_text(ids)
        assert (
            cli(*SOFT, "--scores", "auroc", "--truth-threshold", 127, "--list", "ids", "--save", job).code
            == 0
        )
    data = json.loads(cli("report", "first", "second", "--json", "-").out)
    assert (data["auroc"], data["coverage"]["files_scored"]) == (soft.auroc, 8)
