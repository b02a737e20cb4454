"""Panoptic quality, matching and lesions, from a new accumulator to the counts."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import segscore
from bench import object_rivals as rivals
from bench.object_sets import THINGS, cells, lesions, street, street_files
from bench.test_files import ours as command
from bench.test_files import run
from segscore.measures import Lesions, Objects, Panoptic


def counted(measure, labels, truth, pred, true_ids=None, pred_ids=None):
    ids = {} if true_ids is None else {"truth_instances": true_ids[None], "pred_instances": pred_ids[None]}
    counts = segscore.ConfusionMatrix(labels, measures=[measure])
    counts.update(truth=truth[None], pred=pred[None], **ids)
    return counts


def totals(*given):
    found = counted(*given).scores().objects
    return tuple(int(np.nansum(found[name])) for name in ("tp", "fp", "fn"))


def of_ids(true_ids, pred_ids, threshold):
    return totals(Objects(threshold), 2, true_ids > 0, pred_ids > 0, true_ids, pred_ids)


@pytest.mark.parametrize(
    ("shape", "target"), [((1024, 2048), 10), ((480, 640), 2)], ids=["2048x1024", "640x480"]
)
def test_panoptic(race, shape, target):
    truth, pred, true_ids, pred_ids = street(shape=shape)
    classes = [
        {each: each // 1000 or each for each in np.unique(side).tolist()} for side in (true_ids, pred_ids)
    ]
    race(
        f"PQ of a scene of {shape[1]}x{shape[0]}",
        partial(totals, Panoptic(THINGS), segscore.Labels(19, 255), truth, pred, true_ids, pred_ids),
        {"panopticapi's method": partial(rivals.panoptic_by_unique, true_ids, pred_ids, *classes)},
        targets={"fastest": target},
    )


@pytest.mark.parametrize(
    ("shape", "count", "target"),
    [((2048, 2048), 5000, 100), ((256, 256), 60, 2), ((64, 256, 256), 1000, 2)],
    ids=["5000", "60", "volume"],
)
def test_cells(race, shape, count, target):
    given = *cells(shape, count), 0.6
    others = {
        "StarDist": partial(rivals.by_stardist, *given),
        "NumPy by hand": partial(rivals.by_a_table, *given),
    }
    race(
        f"{count:,} cells in {'x'.join(map(str, shape))}",
        partial(of_ids, *given),
        others,
        targets={"StarDist": target},
        rounds=7,
    )


@pytest.mark.parametrize("kind", ["cells", "street", "volume", "noise"])
def test_components(race, kind):
    make = {
        "cells": cells,
        "street": lambda: [np.isin(side, THINGS) for side in street()[:2]],
        "volume": lesions,
        "noise": lambda: np.random.default_rng(0).random((2, 1024, 2048)) < 0.3,
    }
    truth, pred = ((side > 0).view(np.uint8) for side in make[kind]())
    tools = {"cc3d": rivals.by_cc3d} | ({"OpenCV": rivals.by_opencv} if truth.ndim == 2 else {})
    race(
        f"components of {kind}, {'x'.join(map(str, truth.shape))}",
        partial(totals, Objects(0.6, components=True), 2, truth, pred),
        {f"{name} and a table": partial(tool, truth, pred, 0.6) for name, tool in tools.items()},
        targets={"fastest": 0.5 if kind == "noise" else 2.5},
        rounds=7,
    )


@pytest.mark.parametrize("ids", [20, 300, 5000, 10**6])
def test_noise(race, ids):
    given = *np.random.default_rng(0).integers(ids, size=(2, 1024, 2048), dtype=np.int32), 0.6
    others = {"NumPy by hand": partial(rivals.by_a_table, *given)}
    race(
        f"noise of {ids:,} ids, 2048x1024",
        partial(of_ids, *given),
        others,
        targets={"fastest": 0.5},
        rounds=5,
    )


def test_lesions(race):
    truth, pred = lesions()

    def ours():
        ps = counted(Lesions(), 2, truth, pred).sample_scores()
        return ps.lesion_dice[0, 1], ps.lesion_hd95[0, 1]

    others = {"SciPy, cc3d and surface-distance": partial(rivals.lesions_by_scipy, truth, pred)}
    race("12 lesions in 240x240x155", ours, others, targets={"fastest": 2}, agree=np.allclose, rounds=5)


@pytest.mark.parametrize("script", ["pixel_level", "panoptic"])
def test_folders(race, request, script):
    root = street_files(request.config.cache.mkdir("file_sets"))

    def four_numbers():
        options = "--preset", "cityscapes", "--pred-ids", "raw", "--scores", "iou,iiou"
        found = command([root / "gtFine", root / "results"], options)()
        return [each[name] for each in (found, found["groups"]) for name in ("miou", "mean_iiou")]

    def quality():
        found = command([root / "truth.json", root / "pred.json"], [])()
        return [found[name] for name in ("mean_pq", "things_pq", "stuff_pq")]

    title, ours, target = (
        ("IoU and iIoU", four_numbers, 25) if script == "pixel_level" else ("PQ", quality, 5)
    )
    rival = partial(run, str(Path(__file__).with_name("object_scripts.py")), script, root)
    race(
        f"{title} of 500 pairs of 2048x1024, whole process",
        ours,
        {"cityscapesScripts": rival},
        targets={"fastest": target},
        agree=partial(np.allclose, rtol=0, atol=1e-12),
        rounds=3,
        warm=False,
    )
