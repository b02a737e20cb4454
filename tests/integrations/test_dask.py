"""`update` and `evaluate` on a real cluster give the counts of one process."""

import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import segscore
from segscore.files.synthetic import scene
from tests.helpers.clusters import distributed, killing_a_worker, watching
from tests.helpers.contents import snapshot
from tests.helpers.needs import need
from tests.integrations import recipes
from tests.integrations.recipes import plain_matrix

da = need("dask.array")

HEADING, ADDRESS = "Files on a Dask cluster", "tcp://127.0.0.1:8786"
TRUTH, PRED = np.stack([scene((64, 96), seed=seed) for seed in range(60)], axis=1)
MATRIX = plain_matrix(TRUTH, PRED, 19).tolist()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def workers_used(cluster):
    """The worker behind each task that finishes."""
    used = []

    def transition(key, start, finish, *args, worker=None, **kwargs):
        if (start, finish) == ("processing", "memory"):
            used.append(worker)

    with watching(cluster, transition=transition):
        yield used


@pytest.fixture
def folders():
    for name, masks in (("gt", TRUTH), ("out", PRED)):
        Path(name).mkdir()
        for k, mask in enumerate(masks):
            Image.fromarray(mask).save(f"{name}/{k:02}.png")
    return {"truth": "gt/", "pred": "out/", "classes": 19, "ignore": 255}


def same(counts, other):
    np.testing.assert_equal(tuple(snapshot(counts)), tuple(snapshot(other)))


def command(address):
    (line,) = recipes.blocks(HEADING, "sh")
    words = [sys.executable, "-m", *shlex.split(line.replace(ADDRESS, address)), "--json", "-"]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


@pytest.mark.usefixtures("client")
def test_arrays_with_weights_and_ids(workers_used):
    options = {"weights": PRED % 3, "ids": range(60)}
    here, there = (segscore.ConfusionMatrix(19, ignore=255) for _ in range(2))
    here.update(truth=TRUTH, pred=PRED, **options)
    there.update(truth=da.from_array(TRUTH, (7, 32, 96)), pred=da.from_array(PRED, (10, 64, 50)), **options)
    same(here, there)
    assert len(set(workers_used)) == 2


@pytest.mark.usefixtures("client")
def test_arrays_when_a_worker_is_killed(cluster):
    cm = segscore.ConfusionMatrix(19, ignore=255)
    with killing_a_worker(cluster, after=60):
        cm.update(truth=da.from_array(TRUTH, (1, 32, 96)), pred=da.from_array(PRED, (1, 32, 96)))
    assert cm.matrix.tolist() == MATRIX


@pytest.mark.usefixtures("client")
def test_a_bad_label_in_one_chunk_changes_nothing():
    cm, truth = segscore.ConfusionMatrix(19, ignore=255), TRUTH.copy()
    cm.update(truth=TRUTH, pred=PRED)
    truth[41, 5, 5] = 77
    with pytest.raises(ValueError, match="truth holds the value 77"):
        cm.update(truth=da.from_array(truth, (10, 64, 96)), pred=da.from_array(PRED, (10, 64, 96)))
    assert cm.matrix.tolist() == MATRIX


@pytest.mark.usefixtures("client")
def test_the_zarr_recipe_and_xarray(workers_used, tmp_path):
    need("torch")
    zarr, xarray = need("zarr"), need("xarray")
    page = recipes.run("Dask arrays")
    expected = plain_matrix(page["masks"], page["images"].argmax(1)).tolist()
    assert page["cm"].matrix.tolist() == expected
    for opened in (zarr.open, lambda path: xarray.DataArray(da.from_zarr(path))):
        workers_used.clear()
        truth, pred = (opened(str(tmp_path / name)) for name in ("truth.zarr", "pred.zarr"))
        assert segscore.score(truth=truth, pred=pred, classes=5, ignore=255).matrix.tolist() == expected
        assert workers_used


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("opened_by", ["zarr", "dask", "inline", "optimized", "xarray", "variable"])
def test_a_zarr_store_that_the_workers_cannot_see(opened_by):
    """Zarr reads a chunk that it cannot find as zeros, which would score as a perfect match."""
    zarr, xarray = need("zarr"), need("xarray")
    zarr.create_group("data.zarr").create_array(
        "mask", data=PRED, chunks=(9, 64, 96), dimension_names=list("nyx")
    )
    mask = {
        "zarr": lambda: zarr.open(Path("data.zarr/mask").absolute()),
        "dask": lambda: da.from_zarr("data.zarr/mask") % 19,
        "inline": lambda: da.from_zarr("data.zarr/mask", inline_array=True),
        "optimized": lambda: need("dask").optimize(da.from_zarr("data.zarr/mask"))[0],
        "variable": lambda: xarray.open_zarr("data.zarr", consolidated=False).mask.variable,
        "xarray": lambda: xarray.open_zarr("data.zarr", consolidated=False).mask,
    }[opened_by]()
    assert segscore.score(truth=TRUTH, pred=mask, classes=19, ignore=255).matrix.tolist() == MATRIX
    Path("data.zarr").rename("elsewhere")
    with pytest.raises(FileNotFoundError, match=r"cannot see .*data\.zarr"):
        segscore.score(truth=mask, pred=mask, classes=19)


@pytest.mark.usefixtures("client")
def test_zarr_in_memory_and_under_a_path_relative_to_the_caller():
    zarr = need("zarr")
    in_memory, relative = (
        zarr.create_array(store, data=PRED, chunks=(9, 64, 96)) for store in ({}, "pred.zarr")
    )
    assert segscore.score(truth=TRUTH, pred=in_memory, classes=19, ignore=255).matrix.tolist() == MATRIX
    with pytest.raises(FileNotFoundError, match="same absolute path"):
        segscore.score(truth=TRUTH, pred=relative, classes=19, ignore=255)


def test_the_folder_recipes(cluster, folders, workers_used):
    (block,) = recipes.blocks(HEADING, "py")
    exec(block.replace(ADDRESS, cluster.scheduler_address), page := {"segscore": segscore})
    assert page["cm"].matrix.tolist() == MATRIX
    same(page["cm"], segscore.evaluate(**folders))
    assert len(set(workers_used)) == 2
    workers_used.clear()
    assert json.loads(command(cluster.scheduler_address).stdout)["matrix"] == MATRIX
    assert workers_used


def test_folders_when_a_worker_is_killed(cluster, folders):
    with killing_a_worker(cluster, after=30):
        counts = segscore.evaluate(**folders, scheduler=cluster.scheduler_address)
    assert counts.matrix.tolist() == MATRIX
    same(counts, segscore.evaluate(**folders))


def test_the_windows_of_one_raster_whole_and_truncated(cluster, workers_used):
    rasterio = need("rasterio")
    truth, pred = (np.tile(side, (5, 3)) for side in scene())
    layout = {"height": 5120, "width": 6144, "count": 1, "dtype": "uint8", "tiled": True, "compress": "lzw"}
    for name, values in (("truth.tif", truth), ("pred.tif", pred)):
        with rasterio.open(name, "w", transform=rasterio.Affine(2, 0, 0, 0, -2, 0), **layout) as file:
            file.write(values, 1)
    options = {"truth": "truth.tif", "pred": "pred.tif", "classes": 19, "ignore": 255}
    counts = segscore.evaluate(**options, scheduler=cluster.scheduler_address)
    assert counts.matrix.tolist() == (15 * plain_matrix(*scene(), 19)).tolist()
    same(counts, segscore.evaluate(**options))
    assert len(set(workers_used)) == 2

    os.truncate("pred.tif", Path("pred.tif").stat().st_size // 2)
    with pytest.raises(ValueError, match=r"cannot read the prediction .*pred\.tif"):
        segscore.evaluate(**options, scheduler=cluster.scheduler_address)


def test_a_bad_file_is_named(cluster, folders):
    Image.fromarray(np.full_like(PRED[0], 77)).save("out/41.png")
    with pytest.raises(ValueError, match=r"41\.png.* 77"):
        segscore.evaluate(**folders, scheduler=cluster.scheduler_address)


def test_a_folder_that_only_the_caller_has_seen(cluster, folders, tmp_path):
    with (
        watching(cluster, add_client=lambda **_: (tmp_path / "out").rename(tmp_path / "elsewhere")),
        pytest.raises(FileNotFoundError, match=f"cannot see {tmp_path}/out"),
    ):
        segscore.evaluate(**folders, scheduler=cluster.scheduler_address)


@pytest.mark.usefixtures("folders")
def test_the_command_on_a_silent_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        done = command(f"tcp://127.0.0.1:{held.getsockname()[1]}")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert "no Dask scheduler answered" in done.stderr
    assert "Traceback" not in done.stderr
