"""Each guide runs as it stands, on files like those that it shows, and gives the right number."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import segscore
from tests.helpers.masks import save
from tests.helpers.needs import need
from tests.helpers.object_files import label_ids, save_gtfine, save_results, streets
from tests.test_docs import ROOT, blocks

GUIDES = ROOT / "docs" / "guides"
# Each model, and by how many pixels it is off.
MODELS = {"ours": 1, "baseline": 3}


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Follow a guide in the current folder, and return what its commands printed and its code defined."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        page, printed, defined = GUIDES / name, "", {}
        for line in blocks(page, "text")[0].splitlines():
            assert Path(line.split()[0]).exists(), line
        for line in "".join(blocks(page, "sh")).splitlines():
            result = cli(*shlex.split(line)[1:])
            assert result.code == 0, (line, result.err)
            printed += result.out
        exec("".join(blocks(page, "python")), defined)
        return printed, defined

    return run


def blobs(shape, classes, seed):
    noise = np.random.default_rng(seed).normal(size=(classes, *shape))
    return ndimage.gaussian_filter(noise, (0, *[3] * len(shape))).argmax(0).astype(np.uint8)


def iou(truth, pred):
    return (truth & pred).sum() / (truth | pred).sum()


def test_medical(follow):
    need("nibabel"), need("pandas")
    scheme = {"labels": {"background": 0, "liver": 1, "tumour": 2}, "file_ending": ".nii.gz"}
    Path("dataset.json").write_text(json.dumps(scheme))
    truth = [blobs((24, 20, 16), 3, seed) for seed in range(7)]
    for folder, shift in {"labelsTs": 0, **MODELS}.items():
        for k, case in enumerate(truth):
            save(Path(folder, f"case_{k:03}.nii.gz"), np.roll(case, shift, 0))
    printed, defined = follow("medical.md")
    ious = np.array([[iou(case == k, np.roll(case, 1, 0) == k) for k in (1, 2)] for case in truth])
    assert defined["cases"].mean("dice", first="samples") == pytest.approx(np.mean(2 * ious / (1 + ious)))
    assert r"\toprule" in printed


def test_street_scenes(follow):
    ids = streets()[0]
    save_gtfine(Path("gtFine"), ids)
    labels = segscore.preset("cityscapes", truth="raw")
    indices = np.array([labels.truth_map.get(raw) or 0 for raw in range(34)], np.uint8)
    for folder, shift in MODELS.items():
        save_results(Path(folder), np.roll(indices[label_ids(ids)], shift, 1))
    printed, defined = follow("street-scenes.md")
    assert f"{100 * defined['ours'].scores().groups.mean_iiou:.1f}" in printed


def test_land_cover(follow):
    rasterio = need("rasterio")

    def write(path, values, step, top):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        grid = {
            "crs": "EPSG:32633",
            "transform": rasterio.Affine(step, 0, 300_000, 0, -step, 5_000_000 - top),
        }
        with rasterio.open(
            path, "w", "GTiff", *values.shape[::-1], 1, dtype="uint8", nodata=0, **grid
        ) as file:
            file.write(values, 1)

    ground = 10 + 10 * blobs((160, 40), 4, 0)
    write("map.tif", ground[::2, ::2], 20, 0)
    mapped = ground[::2, ::2].repeat(2, 0).repeat(2, 1)
    ground[:, :3] = 0
    for k in range(4):
        write(f"reference/{'north' if k < 2 else 'south'}/tile_{k}.tif", ground[40 * k :][:40], 10, 400 * k)
    Path("legend.csv").write_text(blocks(GUIDES / "land-cover.md", "csv")[0])
    printed, defined = follow("land-cover.md")
    assert defined["counts"].scores().pixel_accuracy == pytest.approx(np.mean((ground == mapped)[ground > 0]))
    assert defined["counts"].sample_scores().truth_volume.sum() == 100 * np.count_nonzero(ground)
    assert "north" in printed
    assert len(list(Path("errors").rglob("*.tif"))) == 4


def test_cells(follow):
    need("rasterio")
    squares = np.arange(1, 17).reshape(4, 4).repeat(12, 0).repeat(12, 1)
    squares[(np.indices(squares.shape) % 12 > 7).any(0)] = 0
    for k in range(6):
        save(Path("truth", f"well_{k}_masks.tif"), squares, np.uint16)
        for folder, shift in MODELS.items():
            save(Path(folder, f"well_{k}_cp_masks.tif"), np.roll(squares, shift, 0) * 300, np.uint16)
    printed, defined = follow("cells.md")
    assert defined["tp"].tolist() == [96] * 6 + [0] * 4  # Each pair's IoU is 7/9.
    assert f"{7 / 9:.4f}" in printed
