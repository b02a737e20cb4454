"""Surface distances and Boundary IoU, from a new accumulator to the scores."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest

import segscore
from bench import measure_rivals as rivals
from bench.volumes import ct, hard_shapes, scan, shared_classes
from bench.workloads import masks
from segscore.measures import Boundary, Surface

TOOLS = {
    "deepmind": {"surface-distance": rivals.by_surface_distance},
    "monai": {"MONAI": rivals.by_monai, "crops and pykdtree": rivals.by_pykdtree},
    "medpy": {"MedPy on crops": rivals.by_medpy},
}
agree = partial(np.allclose, rtol=1e-5)


def hd95(truth, pred, spacing, classes, convention):
    labels = segscore.Labels(max(classes) + 1, mean_over=range(1, max(classes) + 1))
    counts = segscore.ConfusionMatrix(labels, measures=[Surface(2.0, convention)])
    counts.update(truth=truth[None], pred=pred[None], spacing=spacing)
    return counts.sample_scores().hd95[0, classes]


def race_surfaces(race, name, volumes, convention, targets, tools=None):
    given = *volumes, shared_classes(*volumes[:2])
    others = {tool: partial(function, *given) for tool, function in (tools or TOOLS[convention]).items()}
    targets = dict(zip(others, targets, strict=False))
    ours = partial(hd95, *given, convention)
    race(f"{name}, {convention}", ours, others, targets=targets, agree=agree, rounds=7, warm=False)


@pytest.mark.parametrize("convention", TOOLS)
def test_ct(race, note, convention):
    race_surfaces(race, "CT of 512x512x300, 41 classes", ct(), convention, (100, 8))
    classes = shared_classes(*ct()[:2])
    tracemalloc.start()
    hd95(*ct(), classes, convention)
    note(f"memory for that CT, {convention}", tracemalloc.get_traced_memory()[1] / 1e6, "MB", at_most=200)
    tracemalloc.stop()


@pytest.mark.parametrize("convention", TOOLS)
def test_scan(race, convention):
    race_surfaces(race, "CT of 122x101x30", scan(), convention, (30,))


@pytest.mark.parametrize("convention", ["monai", "deepmind"])
@pytest.mark.parametrize("kind", ["noise", "far apart", "concentric", "5,000 stray voxels"])
def test_hard_shapes(race, kind, convention):
    first = dict([next(iter(TOOLS[convention].items()))])
    race_surfaces(race, f"{kind}, 160x160x160", hard_shapes(kind), convention, (10,), first)


@pytest.mark.parametrize("convention", ["monai", "deepmind"])
@pytest.mark.parametrize("shape", [(256, 256), (1024, 2048)])
def test_surfaces_of_images(race, shape, convention):
    truth, pred = (side[0] % 255 for side in masks("scenes", 19, 1, shape))
    first = dict([next(iter(TOOLS[convention].items()))])
    race_surfaces(
        race, f"scene of {shape[1]}x{shape[0]}", (truth, pred, (1.0, 1.0)), convention, (10,), first
    )


@pytest.mark.parametrize(
    ("kind", "shape", "d", "targets"),
    [
        ("scenes", (1024, 2048), 46, (60, 6)),
        ("scenes", (512, 512), 14, (2, 2)),
        ("noise", (1024, 2048), 46, (2, 2)),
    ],
    ids=["scenes-2048x1024", "scenes-512x512", "noise-2048x1024"],
)
def test_bands(race, kind, shape, d, targets):
    truth, pred = masks(kind, 19, 1, shape)

    def ours():
        counts = segscore.ConfusionMatrix(19, ignore=255, measures=[Boundary()])
        counts.update(truth=truth, pred=pred)
        return counts.scores().boundary_iou

    functions = {"eroding each class": rivals.by_eroding_each_class, "OpenCV by hand": rivals.by_opencv}
    race(
        f"Boundary IoU, {kind} of {shape[1]}x{shape[0]}, 19 classes",
        ours,
        {name: partial(function, truth[0], pred[0], 19, d) for name, function in functions.items()},
        targets=dict(zip(functions, targets, strict=True)),
        agree=lambda mine, theirs: agree(np.nan_to_num(mine), theirs),
    )


FIRST_CALL = """
import time
started = time.perf_counter()
import segscore
from segscore.measures import *
counts = segscore.ConfusionMatrix(2, measures=[{}()])
counts.update(truth=[[[0, 1], [1, 1]]], pred=[[[0, 1], [0, 1]]])
counts.sample_scores()
print(time.perf_counter() - started)
"""


@pytest.mark.parametrize("measure", ["Surface", "Boundary"])
def test_first_call(note, tmp_path, measure):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    for cache, limit in (("cold", 8), ("warm", None)):
        seconds = subprocess.check_output([sys.executable, "-c", FIRST_CALL.format(measure)], env=environment)
        note(f"first {measure}, {cache} kernel cache", float(seconds), "s", at_most=limit)
