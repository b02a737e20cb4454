"""Threads, processes and memory."""

import sys
import threading
import tracemalloc
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import segscore
from segscore.files.formats.tiff import rasters
from segscore.files.running import local, run
from segscore.files.running.counting import count_portions
from segscore.files.running.processes import WorkerProcess, in_processes
from segscore.files.synthetic import scene
from tests.helpers.masks import save
from tests.helpers.needs import link, need_program

LABELS = segscore.Labels(5, ignore=255, groups={"low": [0, 1], "odd": [1, 3]})


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """500 pairs, and what one accumulator makes of them."""
    root, expected = tmp_path_factory.mktemp("many"), segscore.ConfusionMatrix(LABELS)
    truth, pred = np.random.default_rng(0).choice(np.array([0, 1, 2, 3, 4, 255], "u1"), (2, 500, 9, 11))
    expected.update(truth=truth, pred=pred, ids=[f"{k:03}" for k in range(500)])
    for k in range(500):
        save(root / f"truth/{k:03}.png", truth[k])
        save(root / f"pred/{k:03}.png", pred[k])
    return {"truth": root / "truth", "pred": root / "pred", "classes": LABELS}, expected


@contextmanager
def only_in_processes(work, count):
    with in_processes(work, count) as (_, *processes):
        yield processes


@pytest.fixture(params=["one thread", "threads", "processes"])
def threads(request, monkeypatch):
    """Force each way of sharing the work. With processes, this one waits until they have done it all."""
    monkeypatch.setattr(local, "_PORTION_SECONDS", 1e-3)
    monkeypatch.setattr(local, "_GIL_SECONDS", 1e-9 if request.param == "threads" else 1)
    if request.param == "processes":
        monkeypatch.setattr(local, "_PROCESS_SECONDS", 1e-9)
        monkeypatch.setattr(local, "in_processes", only_in_processes)
    return 1 if request.param == "one thread" else 3


def test_any_split_gives_the_same_counts(many, threads):
    arguments, expected = many
    counts = segscore.evaluate(**arguments, threads=threads)
    assert counts.scores().to_dict() | {"coverage": None} == expected.scores().to_dict()
    ours, theirs = counts.sample_scores(), expected.sample_scores()
    assert list(ours.ids) == list(theirs.ids)
    assert np.array_equal(ours.iou, theirs.iou)
    assert np.array_equal(ours.groups.iou, theirs.groups.iou)


def test_one_truncated_file_among_500(many, threads):
    arguments, _ = many
    paths = [arguments["pred"] / name for name in ("321.png", "400.png")]
    contents = [path.read_bytes() for path in paths]
    try:
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content[:-20])
        with pytest.raises(ValueError, match=r"prediction .*321\.png: the PNG is truncated"):
            segscore.evaluate(**arguments, threads=threads)
    finally:
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)


@pytest.mark.parametrize("executable", ["", "/missing/python", "python that exits", None])
def test_processes_that_never_take_a_portion_lose_nothing(many, monkeypatch, tmp_path, executable):
    if executable == "python that exits":
        link(tmp_path / "python", need_program("false"))
        executable = str(tmp_path / "python")
    monkeypatch.setattr(local, "_GIL_SECONDS", 1)
    monkeypatch.setattr(local, "_PROCESS_SECONDS", 1e-9)
    monkeypatch.setattr(sys, "executable", sys.executable if executable is None else executable)
    assert np.array_equal(segscore.evaluate(**many[0], threads=2).matrix, many[1].matrix)


def test_a_process_that_dies_with_a_portion_is_an_error():
    process = WorkerProcess(list)

    def portions():
        yield [1]
        process._process.kill()
        yield [2]

    with pytest.raises(ChildProcessError, match="worker process died"):
        process(portions())
    process.close()


def test_the_windows_of_one_raster_are_shared_among_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "_WINDOW_BYTES", 256)
    path = save(tmp_path / "a.tif", np.ones((32, 16), np.uint8), blockysize=16)
    both_have_one = threading.Barrier(2, timeout=20)
    threads = set()

    def together(options, portions):
        threads.add(threading.get_ident())
        return count_portions(options, (portion for portion in portions if both_have_one.wait() >= 0))

    monkeypatch.setattr(run, "count_locally", partial(local.count_locally, count=together))
    assert segscore.evaluate(truth=path, pred=path, classes=2, threads=2).matrix[1, 1] == 512
    assert len(threads) == 2


def test_memory_does_not_grow_with_the_files(sides):
    mask = save(sides["truth"] / "0.png", scene((1024, 1024))[1])
    for k in range(1, 100):
        (sides["truth"] / f"{k}.png").hardlink_to(mask)

    def peak(files):
        tracemalloc.start()
        segscore.evaluate(truth=mask.parent, pred=mask.parent, classes=19, list=range(files), threads=1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(100) < peak(5) + 500_000
