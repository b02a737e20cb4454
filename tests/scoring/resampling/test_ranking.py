"""`table`: its numbers, its test, and each format as its readers take it."""

import csv
import io
import pickle
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import Surface
from tests.helpers.needs import missing, need, need_program

LABELS = Labels(["sky", "road", "car", "absent"], groups={"ground": [1, 2]})
TRUTH = np.random.default_rng(0).integers(3, size=(30, 8, 9))
IDS = [f"{'day' if k % 3 else 'night'}_{k}" for k in range(30)]
AWKWARD = ["a_b 5%", "x|y", r"<b>&#$^~{\input}", "[1] *z* `c` --", '=1+1"é', "肝 ≥ ą https://a.b"]


def run(errors, seed, labels=LABELS, kept=slice(None), ids=IDS, measures=()):
    """`errors` is the share of each class that is wrong."""
    rng, counts = np.random.default_rng(seed), ConfusionMatrix(labels, measures=measures)
    wrong = rng.random(TRUTH.shape) < np.take(errors, TRUTH) * rng.uniform(0.5, 1.5, (30, 1, 1))
    counts.update(
        truth=TRUTH[kept], pred=np.where(wrong, (TRUTH + 1) % 3, TRUTH)[kept], ids=ids and ids[kept]
    )
    return counts


ERRORS = {
    "poor": [0.4, 0.4, 0.02],
    "close": [0.11, 0.12, 0.12],
    "best": [0.1, 0.1, 0.1],
    "fair": [0.15, 0.13, 0.12],
}
RUNS = {name: run(errors, seed) for seed, (name, errors) in enumerate(ERRORS.items())}


def holm(p_values):
    order = np.argsort(p_values)
    scaled = [min(1, p_values[k] * (len(order) - rank)) for rank, k in enumerate(order)]
    return [max(scaled[: order.tolist().index(k) + 1]) for k in range(len(order))]


@pytest.mark.parametrize(
    ("score", "headline"),
    [
        ("miou", "miou"),
        ("fpr", "mean_fpr"),
        ("sample_dice", "mean_sample_dice"),
        ("group_miou", "group_miou"),
        ("kappa", "kappa"),
    ],
)
def test_each_run_is_compared_with_the_best(score, headline):
    table = segscore.table(RUNS, score)
    best, *others = (RUNS[name] for name in table.runs)
    results = [segscore.compare(best, other, headline) for other in others]
    assert_allclose(table.values[:, 0], [results[0].a, *(each.b for each in results)])
    assert table.values[:, 0].tolist() == sorted(table.values[:, 0], reverse=score != "fpr")
    assert_allclose(table.p_values[:, 0], [np.nan, *holm([each.p_value for each in results])])
    assert (table.columns, table.best[:, 0].tolist()) == ((headline,), [True, False, False, False])


@pytest.mark.parametrize("score", ["miou", "sample_mean_dice"])
def test_each_class_has_its_own_best_and_its_own_test(score):
    table = segscore.table(RUNS, score, per_class=True)
    assert table.columns == (score, "sky", "road", "car")
    assert 0 < table.differs.sum() < 12
    for k in range(3):
        own = segscore.table(RUNS, score, mean_over=[k])
        rows = [own.runs.index(name) for name in table.runs]
        for field in ("values", "best", "p_values"):
            assert_allclose(getattr(table, field)[:, k + 1], getattr(own, field)[rows, 0])


def test_a_subset_is_a_table_of_its_own():
    table = segscore.table(RUNS, ["miou", "sample_mean_dice"], by="^[a-z]+", percent=True)
    assert table.columns[:3] == ("miou", "miou/day", "miou/night")
    assert table.titles[2:4] == ("pooled mIoU: night", "per-sample mean Dice")
    nights = {
        name: run(errors, seed, kept=slice(0, None, 3)) for seed, (name, errors) in enumerate(ERRORS.items())
    }
    alone = segscore.table(nights, ["miou", "sample_mean_dice"])
    rows = [alone.runs.index(name) for name in table.runs]
    assert_allclose(table.values[:, [2, 5]], 100 * alone.values[rows])
    assert_allclose(table.p_values[:, [2, 5]], alone.p_values[rows])


def test_runs_that_differ_by_chance_are_seldom_marked():
    tables = [segscore.table([run([0.2] * 3, 5 * k + j) for j in range(3)]) for k in range(100)]
    assert np.mean([table.differs.any() for table in tables]) < 0.12


def test_many_runs_get_the_resamples_that_the_correction_needs():
    runs = [RUNS["best"], *[RUNS["poor"]] * 60]
    assert segscore.table(runs).differs[1:].all()


def test_lower_is_better_and_infinity_is_last():
    runs = {
        name: run(errors, 0, measures=[Surface()])
        for name, errors in {"lost": [0, 0, 9], "a": [0.3] * 3, "b": [0.02] * 3}.items()
    }
    table = segscore.table(runs, "hd95")
    assert (table.runs, table.titles) == (("b", "a", "lost"), ("mean per-case HD95 (pixels)",))
    assert table.values[0, 0] == pytest.approx(runs["b"].sample_scores().mean("hd95", first="samples"))
    assert (table.values[2, 0], table.differs[:, 0].tolist()) == (np.inf, [False, True, False])
    assert "lost: cases with no prediction: 30" in str(table)
    assert "surface: deepmind" in table.to_latex()


def test_runs_without_samples_are_ranked_and_not_tested():
    table = segscore.table({"a": RUNS["poor"], "b": run(ERRORS["best"], 2, ids=None)}, ["miou", "group_iou"])
    assert table.values[0].tolist() == [RUNS["best"].scores().miou, RUNS["best"].scores().groups.miou]
    assert "no difference was tested" in str(table)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (run([0] * 3, 0, kept=slice(5)), "only a has"),
        (run([0] * 3, 0, kept=slice(5), ids=None), "different truth"),
        (run([0] * 3, 0, ids=IDS[::-1]), "different truth"),
        (run([0] * 3, 0, Labels(3)), "different labels"),
        (run([0] * 3, 0, LABELS.replace(absent="zero")), "different defaults"),
    ],
)
def test_runs_that_cannot_stand_side_by_side(other, message):
    with pytest.raises(ValueError, match=message):
        segscore.table({"a": RUNS["best"], "b": other})


@pytest.fixture(scope="module")
def awkward():
    labels = Labels(AWKWARD[3:])
    runs = {name: run([0.1 + k / 20] * 3, k, labels) for k, name in enumerate(AWKWARD)}
    return pickle.loads(pickle.dumps(segscore.table(runs, per_class=True)))


def test_text(awkward):
    lines = str(awkward).splitlines()
    assert lines[2].split("  ")[0] == AWKWARD[0]
    assert f"{awkward.values[0, 0]:.4f}*" in lines[2]
    assert f"{awkward.values[-1, 0]:.4f}†" in lines[7]
    wide = segscore.table(RUNS, ["miou", "dice", "recall", "precision"], per_class=True)
    assert max(map(len, str(wide).splitlines()[:-3])) <= 100
    assert all(title in str(wide) for title in wide.titles)


def test_markdown_and_html(awkward):
    for html in (
        MarkdownIt("commonmark").enable("table").render(awkward.to_markdown()),
        awkward._repr_html_(),
    ):
        cells = [part.partition(">")[2].partition("</t")[0] for part in html.split("<td")[1:]]
        assert [unescape(cell) for cell in cells[::5] if "<" not in cell] == AWKWARD
        assert cells[1].replace("strong", "b") == f"<b>{awkward.values[0, 0]:.4f}</b>"
        assert cells[-4] == f"{awkward.values[-1, 0]:.4f}†"


def test_csv_and_frame(awkward):
    head, *rows = csv.reader(io.StringIO(awkward.to_csv()))
    assert head[:2] + head[5:6] == ["run", "miou", "miou p"]
    assert [row[0] for row in rows] == [*AWKWARD[:4], "'" + AWKWARD[4], AWKWARD[5]]
    assert [[float(cell) for cell in row[1:5]] for row in rows] == awkward.values.tolist()
    need("pandas")
    assert awkward.to_frame().loc[AWKWARD[1], AWKWARD[3]] == awkward.values[1, 1]


def typeset(table, tmp_path):
    """The characters that pdfLaTeX sets."""
    need_program("pdflatex")
    if subprocess.run([need_program("kpsewhich"), "booktabs.sty"], capture_output=True).returncode:
        missing("LaTeX has no booktabs")
    (tmp_path / "table.tex").write_text(table.to_latex(), "utf-8")
    document = r"\documentclass{article}\usepackage{booktabs}\showboxdepth9\showboxbreadth999\tracingoutput1 "
    (tmp_path / "a.tex").write_text(document + r"\begin{document}\input{table}\input{table}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "a.tex"], cwd=tmp_path, capture_output=True
    )
    log = (tmp_path / "a.log").read_text("latin-1")
    assert done.returncode == 0, log[-1500:]
    return "".join(line.rpartition("/10 ")[2] for line in log.splitlines() if "/10 " in line)


def test_the_latex_compiles(awkward, tmp_path):
    characters = typeset(awkward, tmp_path)
    for text in ("5%", "input", "[1]*z*", "=1+1", "[U+809D]", f"{awkward.values[0, 0]:.4f}"):
        assert text in characters


def test_the_command(cli):
    for name, counts in RUNS.items():
        Path(name).mkdir()
        counts.save(f"{name}/run.counts")
    files = [f"{name}/run.counts" for name in RUNS]
    expected = segscore.table(
        RUNS, ["dice", "mcc"], per_class=True, by="^.", percent=True, mean_over=[1, 2, 3]
    )
    options = "--scores", "dice,mcc", "--per-class", "--by", "^.", "--percent", "--no-background"
    forms = {
        "text": f"{expected}\n",
        "markdown": expected.to_markdown(),
        "latex": expected.to_latex(),
        "csv": expected.to_csv(),
    }
    assert {form: cli("table", *files, *options, "--format", form).out for form in forms} == forms
    cli("report", files[0], "--title", "DeepLab v3+", "--save", "titled")
    assert [line.split("  ")[0] for line in cli("table", "titled", files[2]).out.splitlines()[2:4]] == [
        "run",
        "DeepLab v3+",
    ]
    assert "--format is one of" in cli("table", *files, "--format", "html").err


def test_per_case_columns_have_their_sd_and_latex_has_two_lines_of_titles(tmp_path):
    table = segscore.table(RUNS, ["sample_dice", "sample_miou"], per_class=True)
    ps = RUNS[table.runs[0]].sample_scores()
    assert_allclose(table.deviations[0, :4], [np.nan, *ps.dice[:, :3].std(0, ddof=1)])
    assert table.deviations[0, 4] == pytest.approx(ps.per_sample("iou").std(ddof=1))
    assert f" ± {table.deviations[0, 1]:.4f} |" in table.to_markdown()
    assert table.to_csv().splitlines()[0].endswith(",sample_miou/car sd")
    assert r"run & all & sky & road & car & all & sky" in table.to_latex()
    assert "meanper-caseDice" in typeset(table, tmp_path)


def test_few_samples_get_the_exact_test_and_a_note():
    runs = {
        name: run(errors, 0, kept=slice(6))
        for name, errors in {"a": [0] * 3, "b": [0.4] * 3, "c": [0.5] * 3}.items()
    }
    table = segscore.table(runs)
    assert table.p_values[1:, 0].tolist() == [2 * 2 / 2**6] * 2
    assert "too few samples" in str(table)
    assert "too few samples" not in str(segscore.table(RUNS))


def test_a_class_that_is_only_predicted_has_no_best():
    runs = [ConfusionMatrix(3) for _ in range(2)]
    for counts, pred in zip(runs, ([0, 1], [0, 2]), strict=True):
        counts.update(truth=[0, 1], pred=pred)
    assert segscore.table(runs, per_class=True).best.tolist() == [
        [True, True, True, False],
        [False, True, False, False],
    ]
