"""Scores under a dataset.json against those of nnU-Net's own label manager and evaluation."""

import json

import numpy as np
import pytest

import segscore
from tests.helpers.masks import save
from tests.helpers.needs import need

DATASETS = {
    "labels": ({"background": 0, "a": 1, "b": 2, "c": 3, "ignore": 4}, None),
    "brats": ({"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": [3]}, [1, 2, 3]),
    "kits": ({"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2, "ignore": 4}, [1, 3, 2]),
    "sparse": ({"background": 0, "left": [1, 2, 5], "right": [5, 7], "alone": 3}, [1, 7, 3]),
}


@pytest.mark.parametrize(("labels", "order"), DATASETS.values(), ids=DATASETS)
def test_each_case_and_the_mean(tmp_path, sides, labels, order):
    tool = need("nnunetv2.evaluation.evaluate_predictions")
    reader = need("nnunetv2.imageio.natural_image_reader_writer").NaturalImage2DIO()
    manager = need("nnunetv2.utilities.label_handling.label_handling").LabelManager(labels, order)
    regions = manager.foreground_regions if order else manager.foreground_labels
    stored = [*manager.all_labels, *([manager.ignore_label] if manager.has_ignore_label else [])]
    rng, theirs = np.random.default_rng(0), []
    for case in range(4):
        ids = stored[: 2 if case == 3 else None]  # The last case lacks most regions.
        truth = rng.choice(ids, (12, 17))
        pred = np.where(rng.random(truth.shape) < 0.3, rng.choice(ids, truth.shape), truth)
        masks = {"truth": truth.astype(np.uint8), "pred": pred.astype(np.uint8)}
        files = [str(save(sides[side] / f"{case}.png", mask)) for side, mask in masks.items()]
        found = tool.compute_metrics(*files, reader, regions, manager.ignore_label)["metrics"]
        theirs.append([found[region]["Dice"] for region in regions])

    dataset = {"labels": labels, "regions_class_order": order, "file_ending": ".png"}
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    ours = segscore.evaluate(**sides, labels=tmp_path / "dataset.json").sample_scores()
    np.testing.assert_allclose(ours.groups.dice if order else ours.dice[:, 1:], theirs, rtol=0, atol=1e-12)
    mean = (ours.groups if order else ours).mean("dice", first="samples")
    assert mean == pytest.approx(np.nanmean(theirs, axis=0).mean(), abs=1e-12)
