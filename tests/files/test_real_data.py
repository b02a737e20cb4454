"""Masks made by others, against the answers that came with them."""

import numpy as np
import pytest

import segscore
from tests.helpers.needs import need, real_data
from tests.helpers.warping import after_rio_warp


def test_grapeleaf_prints_the_published_matrix(cli):
    folder = real_data("grapeleaf")
    published = np.loadtxt(folder / "confusion_matrix.csv", int, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    result = cli("eval", folder / "truth", folder / "pred", "--classes", 3)
    rows = [line.split() for line in result.out.splitlines()]
    assert result.code == 0
    assert all([str(k), *map(str, row)] in rows for k, row in enumerate(published))
    counts = segscore.evaluate(
        truth=folder / "truth", pred=folder / "pred", classes=3, list=folder / "val.txt"
    )
    assert np.array_equal(counts.matrix, published)
    assert counts.scores().miou == pytest.approx(0.909835, abs=1e-6)


def test_ade20k(cli):
    folder = real_data("ade20k")
    counts = segscore.evaluate(truth=folder / "truth", pred=folder / "pred", preset="ade20k", pred_ids="raw")
    assert (counts.scores().miou, counts.scores().pixel_accuracy) == pytest.approx((0.1, 1))
    lines = (folder / "objectInfo150.txt").read_text().splitlines()[1:]
    assert list(counts.labels.names) == [line.split("\t")[4].split(",")[0].strip() for line in lines]
    wrong = cli("eval", folder / "truth", folder / "pred", "--preset", "ade20k", "--pred-ids", "index")
    assert "shifted by one" in wrong.err


def test_flood():
    need("rasterio")
    truth, pred = real_data("flood") / "truth", real_data("flood") / "pred"
    files = {"truth": truth / "benchmark_categorical_0.tif", "pred": pred / "candidate_categorical_0.tif"}
    assert segscore.evaluate(**files, classes=3, ignore=0).matrix[1:, 1:].tolist() == [
        [5939, 844],
        [844, 1977],
    ]
    sparse = segscore.Labels(2, truth_map={1: 0, 2: 1}, pred_map={1: 0, 2: 1})
    assert segscore.evaluate(**files, classes=sparse).matrix.tolist() == [[5939, 844], [844, 1977]]
    name = "map_two_class_categorical.tif"
    with pytest.raises(ValueError, match="grids differ"):
        segscore.evaluate(truth=truth / f"benchmark_{name}", pred=pred / f"candidate_{name}", classes=3)


def test_flood_on_two_grids_equals_rio_warp(tmp_path):
    truth = real_data("flood") / "truth/benchmark_map_two_class_categorical.tif"
    pred = real_data("flood") / "pred/candidate_map_two_class_categorical.tif"
    counts = segscore.evaluate(truth=truth, pred=pred, classes=3, align="truth")
    assert np.array_equal(
        np.column_stack([counts.matrix, counts.missed]), after_rio_warp(truth, pred, tmp_path)
    )


def test_landcover():
    need("rasterio")
    whole, crop = (
        segscore.evaluate(
            truth=real_data("landcover") / f"landcover2001{end}",
            pred=real_data("landcover") / f"landcover2015{end}",
            classes=10,
        )
        for end in (".tif", "s.tif")
    )
    assert whole.matrix.sum() + whole.missed.sum() == 9_358_246
    assert (whole.scores().miou, crop.scores().miou) == pytest.approx((0.839285, 0.816623), abs=1e-6)


def test_totalseg():
    need("nibabel")
    truth, pred = (real_data("totalseg") / f"example_seg{end}.nii.gz" for end in ("", "_fast"))
    scores = segscore.evaluate(truth=truth, pred=pred, classes=118).scores()
    assert (scores.miou, scores.pixel_accuracy) == pytest.approx((0.844659, 0.978664), abs=1e-6)
