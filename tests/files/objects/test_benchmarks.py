"""The ids of Cityscapes and SemanticKITTI. tests/peers compares the former with the official scripts."""

from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore.measures import Panoptic
from tests.helpers.masks import save
from tests.helpers.object_files import label_ids, save_gtfine, save_results, streets
from tests.helpers.objects import instances

CITYSCAPES = {"preset": "cityscapes", "pred_ids": "raw"}


def test_the_truth_against_itself(sides):
    save_gtfine(sides["truth"], streets(3)[0])
    counts = segscore.evaluate(
        truth=sides["truth"],
        pred=sides["truth"],
        pred_suffix="_gtFine_labelIds",
        **CITYSCAPES,
        scores=["pq", "iiou"],
    )
    scores = counts.scores()
    assert (scores.mean_iiou, scores.groups.mean_iiou, scores.mean_pq) == (1, 1, 1)
    assert scores.to_dict()["coverage"]["files_scored"] == 6


def test_only_things_are_objects(sides):
    save_gtfine(sides["truth"], [np.array([[7, 7, 26, 26, 26001, 26001, 26002]], np.uint16)])
    save_results(sides["pred"], [np.array([[7, 7, 7, 7, 26005, 26005, 26005]], np.uint16)])
    found = segscore.evaluate(**sides, **CITYSCAPES, scores="object_f1").scores().objects
    assert [np.nansum(found[name]) for name in ("tp", "fp", "fn")] == [1, 0, 1]


def test_ids_that_are_missing_or_do_not_fit(sides):
    truth, pred = streets(2)
    ids = Path(save_gtfine(sides["truth"], truth)[1].replace("labelIds", "instanceIds"))
    save_results(sides["pred"], label_ids(pred))
    for values, message in (
        (truth[1, 1:], r"has the shape \(64, 96\), but its ids in .* have \(63, 96\)"),
        (
            np.full_like(truth[1], 26001),
            "where its ids in .* have 26001; the files do not belong together",
        ),
        (None, f"there is no {ids.name} beside it"),
    ):
        ids.unlink() if values is None else save(ids, values)
        with pytest.raises(ValueError, match=message):
            segscore.evaluate(**sides, **CITYSCAPES, scores="iiou")


def test_semantickitti_takes_the_whole_32_bits(sides):
    rng, raw = np.random.default_rng(0), np.zeros(256, int)
    raw[:4] = 10, 252, 30, 40  # The first two are cars.
    truth, pred, true_ids, pred_ids = np.stack([instances(rng, (3000,), 4, 30) for _ in range(10)], 1)
    words = raw[truth] | true_ids << 16, raw[pred] | pred_ids << 16
    for folder, scans in zip(
        (sides["truth"] / "08/labels", sides["pred"] / "08/predictions"), words, strict=True
    ):
        for k, scan in enumerate(scans):
            save(folder / f"{k:06}.label", scan)
    counts = segscore.ConfusionMatrix(
        segscore.preset("semantickitti", truth="raw", pred="raw"), measures=[Panoptic()]
    )
    counts.update(truth=raw[truth], pred=raw[pred], truth_instances=words[0], pred_instances=words[1])
    scores = segscore.evaluate(**sides, preset="semantickitti", scores="pq").scores()
    assert (
        0
        < scores.mean_pq
        == pytest.approx(counts.scores().mean_pq)
        == pytest.approx(np.nansum(scores.pq) / 19)
    )
