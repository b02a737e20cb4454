"""Distances and bands work wherever Dice does: on each back end, from files, merged, saved and shown."""

import csv
import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import Boundary, Surface
from tests.helpers.backends import host
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need
from tests.helpers.surfaces import SCORES, brute_force
from tests.measures.boundary.test_numbers import sizes

LABELS = Labels(["background", "liver", "tumour"], 255, groups={"organ": [1, 2]}, mean_over=[1, 2])
REGIONS, SPACING = (1, 2, [1, 2]), (0.75, 2.0)
IDS = [f"case{k:02}" for k in range(12)]


def masks(error):
    """The tumour is in neither input of sample 0. Each edge of the prediction is up to `error` off."""
    rng, found = np.random.default_rng(error), np.zeros((len(IDS), 40, 70), np.uint8)
    for k, mask in enumerate(found):
        top, bottom, left, right = rng.integers(-error, error + 1, 4)
        mask[8 + top : 32 + bottom, 8 + left : 50 + k + right] = 1
        mask[15 + left : 26 + left, 20 + top : 32 + top] = 2 if k else 1
    return found


TRUTH, PRED = masks(0), masks(5)
TRUTH[:, 10, :20] = 255
MISSING = np.where((np.arange(12) == 3)[:, None, None] & (PRED == 2), 1, PRED)
MISSING[0, 0, 0] = 2


def measured(pred=PRED, samples=slice(None), surface=None, **changes):
    counts = ConfusionMatrix(LABELS, measures=[surface or Surface(2), Boundary()])
    counts.update(
        **{"truth": TRUTH[samples], "pred": pred[samples], "ids": IDS[samples], "spacing": SPACING} | changes
    )
    return counts


def expected(pred=PRED, spacing=SPACING):
    """For each score, samples by regions."""
    rows = [
        [
            brute_force(*(np.isin(side, r) & (t != 255) for side in (t, p)), spacing, 2, "deepmind")
            for r in REGIONS
        ]
        for t, p in zip(TRUTH, pred, strict=True)
    ]
    return dict(zip(SCORES, np.moveaxis(rows, -1, 0), strict=True))


def is_right(counts, pred=PRED, spacing=SPACING):
    ps, pooled = counts.sample_scores(), counts.scores()
    for name, values in expected(pred, spacing).items():
        assert_allclose(np.hstack([host(getattr(ps, name))[:, 1:], host(getattr(ps.groups, name))]), values)
    hits, unions = np.sum(
        [[sizes(t, p, r, 2) for r in REGIONS] for t, p in zip(TRUTH, pred, strict=True)], 0
    ).T
    assert_allclose([*host(pooled.boundary_iou)[1:], *host(pooled.groups.boundary_iou)], hits / unions)
    return True


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nibabel = need("nibabel")
    for side, arrays in (("truth", TRUTH), ("pred", PRED), ("missing", MISSING), ("close", masks(1))):
        Path(side).mkdir()
        for name, mask in zip(IDS, arrays, strict=True):
            nibabel.save(nibabel.Nifti1Image(mask, np.diag([*SPACING, 1, 1])), f"{side}/{name}.nii.gz")
    Path("labels.toml").write_text(
        'classes = ["background", "liver", "tumour"]\nmean_over = ["liver", "tumour"]\n'
        '[void]\nids = [255]\n[groups]\norgan = ["liver", "tumour"]\n'
    )
    return {"truth": "truth", "pred": "pred", "labels": LABELS}


def test_labels_and_logits_on_every_back_end(backend):
    counts, logits = ConfusionMatrix(LABELS, measures=[Surface(2), Boundary()]), np.eye(3, dtype="f4")[PRED]
    backend.update(counts, truth=TRUTH[:5], pred=PRED[:5].astype(int), spacing=SPACING)
    backend.update(counts, truth=TRUTH[5:], logits=logits[5:], axis=-1, spacing=SPACING)
    assert is_right(counts)


def test_a_weight_of_0_erases_a_pixel_and_other_weights_change_nothing():
    weights = np.where(TRUTH == 255, 0, np.random.default_rng(0).uniform(0.1, 3, TRUTH.shape))
    assert is_right(measured(truth=masks(0), weights=weights))


def test_adding_saving_and_pickling(tmp_path):
    total = measured(MISSING, slice(5)) + measured(MISSING, slice(5, None))
    total.save(tmp_path / "run")
    for counts in (total, segscore.load(tmp_path / "run"), pickle.loads(pickle.dumps(total))):
        assert is_right(counts, MISSING)
        assert counts.measures == (Boundary(), Surface(2.0))
    total.without_samples().save(tmp_path / "run")
    pooled = segscore.load(tmp_path / "run")
    assert (pooled + pooled).scores().mean_boundary_iou == total.scores().mean_boundary_iou


def test_a_tolerance_per_class_is_saved(tmp_path):
    first = measured(samples=slice(5), surface=Surface({"organ": 3, "tumour": 1, 1: 2}))
    first.save(tmp_path / "run")
    second = measured(samples=slice(5, None), surface=Surface({"liver": 2, "tumour": 1, "organ": 3}))
    total = (segscore.load(tmp_path / "run") + second).sample_scores()
    assert_allclose(total.nsd[:, 1], expected()["nsd"][:, 0])
    assert "tolerance: liver 2, organ 3, tumour 1" in str(total)


@pytest.mark.parametrize("other", [Surface(3), Surface(2, "monai"), Surface(2, penalty=100)])
def test_runs_with_other_settings_neither_add_nor_compare(other):
    with pytest.raises(ValueError, match=r"different measures .*tolerance=2.0, convention='deepmind'"):
        measured(samples=slice(5)) + measured(samples=slice(5, None), surface=other)
    with pytest.raises(ValueError, match="different ways"):
        segscore.compare(measured(), measured(surface=other), "sample_mean_nsd")


def test_nsd_needs_a_tolerance(folders, cli):
    counts = measured(surface=Surface())
    for ask in (
        lambda: counts.sample_scores().nsd,
        lambda: counts.interval("sample_mean_nsd"),
        lambda: segscore.evaluate(**folders, scores="nsd"),
    ):
        with pytest.raises(ValueError, match="nsd needs a tolerance, which has no default"):
            ask()
    assert "NSD" not in str(counts.sample_scores())
    assert "--tolerance" in cli("eval", "truth", "pred", "--labels", "labels.toml", "--scores", "nsd").err


def test_dask_chunks_are_joined_into_whole_samples():
    assert is_right(measured(truth=need("dask.array").from_array(TRUTH, (5, 7, 11))))


def test_files(folders, cluster):
    assert is_right(segscore.evaluate(**folders, scores=["hd95", "boundary_iou"], tolerance=2))
    measures = [Surface(2), Boundary()]
    assert is_right(segscore.evaluate(**folders, measures=measures, scheduler=cluster.scheduler_address))
    assert is_right(segscore.evaluate(**folders, measures=measures, spacing=(3, 1)), spacing=(3, 1))


@pytest.mark.parametrize(("ext", "place", "step", "unit"), [("png", {}, 1, "pixels"), ("tif", UTM, 10, "m")])
def test_the_unit_of_images_and_rasters(tmp_path, sides, ext, place, step, unit):
    for folder, arrays in zip(sides.values(), (TRUTH, PRED), strict=True):
        for name, mask in zip(IDS, arrays, strict=True):
            save(folder / f"{name}.{ext}", mask, **place)
    counts = segscore.evaluate(**sides, labels=LABELS, measures=[Surface(2), Boundary()])
    assert is_right(counts, spacing=(step, step))
    assert f"HD95 ({unit})" in str(counts.sample_scores())


def test_empty_cases_are_counted_and_never_dropped():
    counts = measured(MISSING)
    ps = counts.sample_scores()
    assert ps.per_class("hd95").tolist()[1:] == [
        pytest.approx(expected(MISSING)["hd95"][:, 0].mean()),
        math.inf,
    ]
    assert ps.mean("hd95", first="classes") == ps.mean("assd", first="samples") == math.inf
    assert {name for name, _ in ps.worst(2, score="hd95")} == {"case00", "case03"}
    assert ps.per_class("nsd")[2] == pytest.approx(expected(MISSING)["nsd"][:, 1].mean())
    assert counts.interval("sample_mean_hd95")[1] == math.inf
    with pytest.raises(ValueError, match="penalty"):
        segscore.compare(counts, measured(), "sample_mean_hd95")
    a, b = (measured(pred, surface=Surface(penalty=50)) for pred in (MISSING, PRED))
    assert segscore.compare(a, b, "sample_mean_hd95").difference < -2


def test_intervals_and_compare():
    poor, close = measured(), measured(masks(1))
    for name, sign in (("sample_mean_hd95", -1), ("sample_mean_nsd", 1), ("mean_boundary_iou", 1)):
        result, (low, high) = segscore.compare(poor, close, name), poor.interval(name)
        assert result.significant
        assert sign * result.difference > 0
        assert "B is better than A" in str(result)
        assert 0 <= low < result.a < high < 3 * result.a
    mean = np.nanmean(expected()["hd95"][:, :2], axis=1).mean()
    assert segscore.compare(poor, close, "sample_mean_hd95").a == pytest.approx(mean)
    assert "surface: deepmind" in str(segscore.compare(poor, close, "sample_mean_hd95"))


def test_a_plot_shows_an_infinite_mean():
    pyplot = need("matplotlib.pyplot")
    [axes] = measured(MISSING).sample_scores().plot("hd95").axes
    axes.figure.canvas.draw()
    pyplot.close(axes.figure)
    assert axes.get_xlabel() == "per-sample HD95 (mm)"
    assert "inf" in [text.get_text().strip() for text in axes.texts]
    assert math.isfinite(axes.get_xlim()[1])


def test_the_command(folders, cli):
    run = "--labels", "labels.toml", "--scores", "dice,hd95,nsd,boundary_iou", "--tolerance", "2"
    outputs = "--csv", "a.csv", "--json", "a.json", "--html", "a.html", "--save", "a"
    shown = cli("eval", "truth", "missing", *run, *outputs).out
    for text in (shown, Path("a.html").read_text("utf-8")):
        for words in (
            "HD95 (mm)",
            "surface: deepmind",
            "tolerance: 2",
            "band width: 2",
            "no prediction",
            "inf",
        ):
            assert words in text
    rows = [row for row in csv.DictReader(Path("a.csv").read_text().splitlines()) if row["class"] == "tumour"]
    assert_allclose([float(row["hd95"]) for row in rows], expected(MISSING)["hd95"][:, 1])
    assert {(row["surface"], row["length_unit"]) for row in rows} == {("deepmind", "mm")}
    data = json.loads(Path("a.json").read_text(), parse_constant=pytest.fail)["per_sample"]
    assert float(data["sample_hd95"][2]) == math.inf
    assert [data[name][2] for name in ("pred_empty", "truth_empty", "both_empty")] == [1, 1, 0]
    assert is_right(segscore.load("a"), MISSING)
    assert cli("report", "a", "--scores", "dice,hd95,nsd,boundary_iou").out == shown
    cli("eval", "truth", "pred", *run[:-1], "liver=2, 2=1,organ=3", "--band", "0.1", "--save", "each")
    assert segscore.load("each").measures == (
        Boundary(0.1),
        measured(surface=Surface({"liver": 2, "tumour": 1, "organ": 3})).measures[1],
    )
    for pred in ("pred", "close"):
        cli(
            "eval",
            "truth",
            pred,
            *run,
            "--surface",
            "medpy",
            "--penalty",
            "diagonal",
            "--save",
            f"{pred}.run",
        )
    assert "B is better than A" in cli("compare", "pred.run", "close.run", "--score", "sample_mean_hd95").out
    assert segscore.load("pred.run").measures[1] == Surface(2, "medpy", "diagonal")


def test_plain_counting_loads_no_kernel_of_a_measure():
    program = (
        "import sys, segscore; from segscore.measures import Surface; "
        "segscore.score(truth=[0, 1], pred=[0, 1], classes=2); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "numba" in loaded
    assert not {"segscore.measures.runs", "segscore.measures.boundary.bands"} & set(loaded)
