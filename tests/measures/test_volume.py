"""`Volume` against plain NumPy: from arrays and files, through merging, saving, intervals and outputs."""

import csv
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.files.formats.tiff import rasters
from segscore.measures import Volume
from tests.helpers.backends import host
from tests.helpers.contents import snapshot
from tests.helpers.masks import UTM, save
from tests.helpers.needs import need, real_data
from tests.helpers.runs import random_masks

LABELS = Labels(["background", "liver", "tumour", "cyst"], 255, groups={"organ": [1, 2]}, mean_over=[1, 2, 3])
TRUTH, PRED = (side.astype(np.uint8) for side in random_masks(1, classes=4, pixels=(4, 6, 7)))
TRUTH[:, 0, 0] = 255
IDS = [f"case{k:02}" for k in range(len(TRUTH))]
SPACINGS = np.array([(2 + k / 4, 0.75, 0.5) for k in range(len(TRUTH))])


def volumes(side, regions=([1], [2], [3]), spacings=SPACINGS, weights=1):
    """Samples by regions."""
    scored = (TRUTH != 255) * weights
    pixels = np.transpose([(np.isin(side, region) * scored).sum((1, 2, 3)) for region in regions])
    return pixels * np.prod(spacings, axis=-1, keepdims=True)


def measured(samples=slice(None), pred=PRED, labels=LABELS, **changes):
    counts = ConfusionMatrix(labels, measures=[Volume()])
    arguments = {"ids": IDS[samples], "spacing": SPACINGS[samples], **changes}
    counts.update(truth=TRUTH[samples], pred=pred[samples], **arguments)
    return counts


def same(first, second):
    np.testing.assert_equal(tuple(snapshot(first)), tuple(snapshot(second)))


def is_right(counts, unit="mm^3", **how):
    ps, truth, pred = counts.sample_scores(), volumes(TRUTH, **how), volumes(PRED, **how)
    expected = {
        "truth_volume": truth,
        "pred_volume": pred,
        "volume_difference": pred - truth,
        "absolute_volume_difference": abs(pred - truth),
    }
    for name, values in expected.items():
        assert type(getattr(ps, name)) is type(ps.iou)
        assert_allclose(host(getattr(ps, name))[:, 1:], values, rtol=1e-12, atol=1e-9)
        assert np.isnan(host(getattr(ps, name))[:, 0]).all()
        assert ps.unit(name) == unit
    assert_allclose(host(ps.groups.pred_volume), volumes(PRED, [[1, 2]], **how), rtol=1e-12)
    return True


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side, masks in (("truth", TRUTH), ("pred", PRED), ("perfect", TRUTH)):
        for name, mask, spacing in zip(IDS, masks, SPACINGS, strict=True):
            save(Path(side, f"{name}.nii.gz"), mask, affine=np.diag([*spacing, 1]))
    classes = ["background", "liver", "tumour", "cyst"]
    Path("labels.toml").write_text(
        f'classes = {json.dumps(classes)}\nmean_over = ["liver", "tumour", "cyst"]\n'
        '[void]\nids = [255]\n[groups]\norgan = ["liver", "tumour"]\n'
    )
    return {"truth": "truth", "pred": "pred", "labels": LABELS}


def test_on_every_back_end(backend):
    counts = ConfusionMatrix(LABELS, measures=[Volume()])
    for part in (slice(5), slice(5, 5), slice(5, None)):
        spacing = SPACINGS[part] if IDS[part] else None
        backend.update(counts, truth=TRUTH[part], pred=PRED[part], ids=IDS[part], spacing=spacing)
    assert is_right(counts)
    same(counts, measured())


def test_one_spacing_none_and_weights():
    assert is_right(measured(spacing=(3, 0.8, 0.8)), spacings=[3, 0.8, 0.8])
    assert is_right(measured(spacing=None), "pixels", spacings=[1])
    weights = np.random.default_rng(0).random(TRUTH.shape)
    assert is_right(measured(weights=weights), weights=weights)
    assert is_right(measured(weights=weights > 0.5), weights=weights > 0.5)


def test_logits_and_a_channel_axis():
    counts = ConfusionMatrix(LABELS, measures=Volume())
    counts.update(truth=TRUTH[:, None], logits=np.moveaxis(np.eye(4)[PRED], -1, 1), spacing=SPACINGS)
    assert is_right(counts)
    counts.reset()
    counts.update(truth=TRUTH[:, None], pred=PRED[:, None], spacing=SPACINGS)
    assert is_right(counts)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spacing": (1, 1)}, r"spacing has 2 steps, but a sample has the shape \(4, 6, 7\)"),
        ({"spacing": SPACINGS[:3]}, "3 spacings for 6 samples"),
        ({"spacing": (1, 0, 1)}, "positive number"),
        ({"spacing": (1, np.nan, 1)}, "positive number"),
        ({"spacing": (1, 1, 1, 1)}, r"one volume is truth\[None\]"),
        ({"spacing": 2.0}, "for each axis"),
        ({"spacing": None}, r"measured in mm\^3 and others in pixels"),
        ({"ids": IDS[:6]}, "occur twice"),
        ({"pred": PRED[6:] + 4}, "pred holds the value"),
    ],
)
def test_a_bad_update_changes_nothing(changes, message):
    counts = measured(slice(6))
    arguments = {"truth": TRUTH[6:], "pred": PRED[6:], "ids": IDS[6:], "spacing": SPACINGS[6:]}
    with pytest.raises(ValueError, match=message):
        counts.update(**arguments | changes)
    same(counts, measured(slice(6)))
    counts.update(**arguments)
    same(counts, measured())


def test_a_list_of_tensors_is_ambiguous_and_the_message_says_how_to_stack_it():
    torch = need("torch")
    collated = torch.utils.data.default_collate([tuple(each) for each in SPACINGS[:3]])
    with pytest.raises(ValueError, match=r"as a collated tuple does, pass torch.stack\(spacing, 1\)"):
        measured(slice(3), spacing=collated)
    same(measured(slice(3), spacing=torch.stack(collated, 1)), measured(slice(3)))


def test_what_needs_a_measure():
    plain = ConfusionMatrix(LABELS)
    with pytest.raises(ValueError, match="spacing= is for measures"):
        plain.update(truth=TRUTH, pred=PRED, spacing=(1, 1, 1))
    plain.update(truth=TRUTH, pred=PRED, ids=IDS)
    for ask in (
        lambda: plain.sample_scores().truth_volume,
        lambda: plain.interval("sample_mean_pred_volume"),
        lambda: segscore.compare(measured(), plain, "sample_mean_pred_volume"),
    ):
        with pytest.raises(ValueError, match=r"made without it; count again with measures=\[Volume"):
            ask()
    assert segscore.compare(measured(), plain).difference == 0
    with pytest.raises(ValueError, match="not measured for 'background'"):
        measured().sample_scores(mean_over=[0, 1]).mean("truth_volume", first=None)
    with pytest.raises(TypeError, match=r"such as Volume\(\)"):
        ConfusionMatrix(2, measures=[Volume])


def test_adding_copying_and_pickling():
    first, second = measured(slice(5)), measured(slice(5, None))
    for total in (first + second, sum([first, second], ConfusionMatrix(LABELS)), first.to_host() + second):
        same(total + ConfusionMatrix(LABELS), measured())
        same(pickle.loads(pickle.dumps(total)), measured())
    plain = ConfusionMatrix(LABELS)
    plain.update(truth=TRUTH[5:], pred=PRED[5:], ids=IDS[5:])
    for other, message in ((plain, "different measures"), (measured(slice(5, None), spacing=None), "pixels")):
        with pytest.raises(ValueError, match=message):
            first += other
        with pytest.raises(ValueError, match=message):
            other + first
    same(first, measured(slice(5)))
    assert (first.without_samples() + first.without_samples()).matrix.tolist() == (2 * first.matrix).tolist()


def test_runs_that_measured_other_classes_add_and_keep_those_of_both():
    total = measured(slice(5)) + measured(slice(5, None), labels=LABELS.replace(mean_over=[0, 1]))
    liver = volumes(TRUTH, [[1]])
    assert total.sample_scores(mean_over=[1]).mean("truth_volume", first=None) == pytest.approx(liver.mean())
    with pytest.raises(ValueError, match="not measured for 'tumour' in every sample"):
        total.sample_scores(mean_over=[1, 2]).mean("truth_volume", first=None)


def test_nameless_samples_merge_freely_and_are_not_compared(tmp_path):
    once = measured(ids=None)
    (once + once + measured()).save(tmp_path / "run")
    total = segscore.load(tmp_path / "run")
    assert total.sample_scores().ids == [None] * 24 + IDS
    assert_allclose(total.sample_scores().truth_volume[:, 1:], np.tile(volumes(TRUTH), (3, 1)))
    assert once.interval("sample_mean_pred_volume") == measured().interval("sample_mean_pred_volume")
    [(name, value)] = measured().sample_scores().worst(1)
    assert once.sample_scores().worst(1) == [(f"#{IDS.index(name)}", value)]
    with pytest.raises(ValueError, match="some have none; pass ids="):
        segscore.compare(once, once)
    with pytest.raises(ValueError, match="some have none; pass ids="):
        once.interval(clusters=str)


def test_only_counts_with_measures_get_format_2(tmp_path):
    versions = []
    for counts in (measured(), ConfusionMatrix(LABELS, measures=[Volume()]), ConfusionMatrix(LABELS)):
        counts.save(tmp_path / "run")
        same(segscore.load(tmp_path / "run"), counts)
        with zipfile.ZipFile(tmp_path / "run") as archive:
            versions.append(json.loads(archive.read("segscore.json"))["version"])
    assert versions == [2, 2, 1]


def test_loaded_counts_go_on_measuring(tmp_path):
    measured(slice(5)).save(tmp_path / "run")
    counts = segscore.load(tmp_path / "run")
    counts.update(truth=TRUTH[5:], pred=PRED[5:], ids=IDS[5:], spacing=SPACINGS[5:])
    same(counts, measured())


@pytest.mark.parametrize("chunks", [(5, 2, 6, 3), (1, 4, 6, 7), (12, 1, 1, 7)])
def test_dask_chunks_add_up(chunks):
    da, counts = need("dask.array"), ConfusionMatrix(LABELS, measures=[Volume()])
    counts.update(truth=da.from_array(TRUTH, chunks), pred=PRED, ids=IDS, spacing=SPACINGS)
    same(counts, measured())


def test_means_and_worst_samples():
    ps, change = measured().sample_scores(), volumes(PRED) - volumes(TRUTH)
    assert (volumes(PRED) + volumes(TRUTH) == 0).any()
    assert_allclose(ps.per_class("volume_difference")[1:], change.mean(axis=0))
    for policy in ("zero", "one"):  # An absent class has a volume of 0, which is neither worst nor best.
        mean = measured().sample_scores(policy).mean("volume_difference", first=None)
        assert mean == pytest.approx(change.mean())
    errors = abs(change).mean(axis=1)
    for name in ("volume_difference", "absolute_volume_difference"):
        assert ps.worst(1, score=name) == [(IDS[errors.argmax()], pytest.approx(errors.max()))]
        assert ps.worst_mean(name, first="classes", percent=25) == pytest.approx(np.sort(errors)[-3:].mean())
    with pytest.raises(ValueError, match="cannot rank"):
        ps.worst(score="truth_volume")


def test_intervals_are_not_cut_to_0_and_1():
    stats, rng = need("scipy.stats"), np.random.default_rng(0)
    truth, pred = (np.arange(100) < rng.integers(*ends, (400, 1)) for ends in ((40, 90), (10, 60)))
    counts = ConfusionMatrix(Labels(2, mean_over=[1]), measures=[Volume()])
    counts.update(truth=truth, pred=pred, spacing=[2.5])
    change = 2.5 * (pred.sum(1) - truth.sum(1))
    low, high = stats.ttest_1samp(change, 0).confidence_interval()
    assert counts.interval("sample_mean_volume_difference") == pytest.approx(
        (low, high), abs=(high - low) / 10
    )
    ends = counts.interval("sample_truth_volume")
    assert ends[0][1] < 2.5 * truth.sum(1).mean() < ends[1][1] < ends[0][1] + 10


def test_compare_knows_which_way_is_better():
    poor, perfect = measured(), measured(pred=TRUTH)
    result = segscore.compare(poor, perfect, "sample_mean_absolute_volume_difference")
    assert result.difference == pytest.approx(
        -poor.sample_scores().mean("absolute_volume_difference", first="classes")
    )
    assert result.interval[0] < result.difference < result.interval[1] < -1
    assert (result.significant, result.unit, result.class_score) == (
        True,
        "mm^3",
        "sample_absolute_volume_difference",
    )
    assert "B is better than A" in str(result)
    assert "(mm^3)" in str(result)
    larger = measured(pred=np.ones_like(PRED))
    assert "B is higher than A" in str(
        segscore.compare(poor, larger, "sample_mean_pred_volume", mean_over=[1])
    )
    with pytest.raises(ValueError, match=r"different ways: Volume\(\) in mm\^3 against Volume\(\) in pixels"):
        segscore.compare(poor, measured(spacing=None), "sample_mean_pred_volume")


def test_text_and_plots(tmp_path):
    ps = measured().sample_scores()
    assert "true volume (mm^3)" in str(ps)
    assert f"{ps.per_class('truth_volume')[1]:.4g}" in str(ps)
    measured().report(tmp_path / "page.html")
    assert "true volume (mm^3)" in (tmp_path / "page.html").read_text("utf-8")
    pyplot = need("matplotlib.pyplot")
    [axes] = ps.plot("volume_difference").axes
    widths, (left, right) = [bar.get_width() for bar in axes.patches], axes.get_xlim()
    pyplot.close(axes.figure)
    assert_allclose(widths[1:], ps.per_class("volume_difference")[1:])
    assert left <= min(widths) < max(widths) <= right
    assert axes.get_xlabel() == "per-sample volume difference (mm^3)"


def test_files_go_by_their_headers(folders):
    assert is_right(segscore.evaluate(**folders, measures=[Volume()]))
    assert is_right(segscore.evaluate(**folders, scores="volume_difference", threads=1))
    assert is_right(segscore.evaluate(**folders, measures=[Volume()], spacing=(1, 2, 3)), spacings=[6])
    assert (
        segscore.compare(
            segscore.evaluate(**folders, measures=[Volume()]), measured(), "sample_mean_pred_volume"
        ).difference
        == 0
    )
    with pytest.raises(ValueError, match="no score needs one"):
        segscore.evaluate(**folders, spacing=(1, 2, 3))
    with pytest.raises(ValueError, match=r"cannot measure .*case00.* spacing has 2 steps"):
        segscore.evaluate(**folders, measures=[Volume()], spacing=(1, 2))


def test_files_on_a_cluster(folders, cluster):
    assert is_right(segscore.evaluate(**folders, measures=[Volume()], scheduler=cluster.scheduler_address))


def test_files_with_and_without_a_header_do_not_mix(folders):
    for side, masks in (("truth", TRUTH), ("pred", PRED)):
        save(Path(side, "more.npy"), masks[0])
    with pytest.raises(ValueError, match=r"mm\^3 and others in pixels|pixels and others in mm\^3"):
        segscore.evaluate(**folders, measures=[Volume()])


@pytest.mark.parametrize("threads", [1, 2])
def test_the_windows_of_a_raster_add_up(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 512)
    mask = np.random.default_rng(0).integers(3, size=(96, 80), dtype=np.uint8)
    path = save(tmp_path / "a.tif", mask, blockysize=16, **UTM)
    for spacing, area, unit in ((None, 100, "m^2"), ((0.5, 3), 1.5, "mm^2")):
        run = segscore.evaluate(
            truth=path, pred=path, classes=3, scores="truth_volume", spacing=spacing, threads=threads
        )
        assert run.sample_scores().truth_volume.tolist() == [(area * np.bincount(mask.ravel())).tolist()]
        assert run.sample_scores().unit("truth_volume") == unit


def test_the_command(folders, cli):
    run = "eval", "truth", "pred", "--labels", "labels.toml", "--scores", "dice,volume_difference"
    shown = cli(*run, "--csv", "a.csv", "--json", "a.json", "--html", "a.html", "--save", "a").out
    assert "volume difference (mm^3)" in shown
    assert "true volume" not in shown
    assert "precision" not in shown
    assert "volume difference (mm^3)" in Path("a.html").read_text("utf-8")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert list(rows[0])[:6] == ["sample", "class", "iou", "dice", "precision", "recall"]
    assert {row["volume_unit"] for row in rows} == {"mm^3"}
    cells = np.reshape([float(row["pred_volume"] or "nan") for row in rows], (-1, 5))
    assert_allclose(cells[:, 1:], volumes(PRED, ([1], [2], [3], [1, 2])))
    data, ps = json.loads(Path("a.json").read_text())["per_sample"], measured().sample_scores()
    assert data["sample_truth_volume"][1:] == pytest.approx(ps.per_class("truth_volume")[1:])
    assert data["groups"]["sample_pred_volume"] == pytest.approx(ps.groups.per_class("pred_volume"))
    assert data["units"]["sample_mean_volume_difference"] == "mm^3"
    assert "true volume (mm^3)" in cli("report", "a").out
    cli("eval", "truth", "perfect", *run[3:], "--save", "b")
    assert "B is better" in cli("compare", "a", "b", "--score", "sample_mean_absolute_volume_difference").out
    everything = json.loads(cli(*run, "--mean-over", "all", "--spacing", "1,1,1", "--json", "-").out)
    assert everything["per_sample"]["sample_truth_volume"][0] > 0


def test_a_score_that_was_not_measured_writes_nothing(folders, cli):
    cli("eval", "truth", "pred", "--labels", "labels.toml", "--save", "a")
    result = cli("report", "a", "--scores", "truth_volume", "--json", "a.json")
    assert (result.code, Path("a.json").exists()) == (1, False)
    assert "made without it" in result.err
    assert (
        "no score named 'volume'" in cli("eval", "nowhere", "nowhere", "--binary", "--scores", "volume").err
    )


def test_real_scans_agree_with_nibabel():
    nibabel, folder = need("nibabel"), real_data("totalseg")
    path = min(folder.rglob("*.nii.gz"))
    scan = nibabel.load(path)
    pixels = np.bincount(np.asarray(scan.dataobj).astype(int).ravel())
    found = segscore.evaluate(
        truth=path, pred=path, classes=len(pixels), scores="truth_volume"
    ).sample_scores()
    assert_allclose(found.truth_volume[0], pixels * np.prod(scan.header.get_zooms(), dtype=float), rtol=1e-12)
