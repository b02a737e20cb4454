"""`Objects` against StarDist, and its components against cc3d."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix
from segscore.measures import Objects
from tests.helpers.needs import need
from tests.helpers.object_files import label_ids, save_gtfine, save_results, streets
from tests.helpers.objects import instances

THRESHOLDS = 0.1, 0.3, 0.5, 0.7, 0.9


@pytest.mark.parametrize("shape", [(60, 80), (12, 20, 24)])
@pytest.mark.parametrize("components", [False, True])
def test_stardist(shape, components):
    tool, rng = need("stardist.matching"), np.random.default_rng(0)
    _, _, truth, pred = np.stack(
        [instances(rng, shape, 2, 3 if components else 30, False) for _ in range(20)], 1
    )
    counts = ConfusionMatrix(2, measures=[Objects(THRESHOLDS, components)])
    ids = {} if components else {"truth_instances": truth, "pred_instances": pred}
    counts.update(truth=truth > 0, pred=pred > 0, **ids)
    if components:
        truth, pred = (
            [need("cc3d").connected_components(mask > 0) for mask in side] for side in (truth, pred)
        )
    theirs, scores = (
        tool.matching_dataset(list(truth), list(pred), THRESHOLDS, show_progress=False),
        counts.scores(),
    )
    for name in ("tp", "fp", "fn"):
        assert scores.objects[name][:, 1].tolist() == [getattr(each, name) for each in theirs]
    assert min(theirs[2].tp, theirs[2].fp, theirs[2].fn) > 3
    names = {
        "object_f1": "f1",
        "object_accuracy": "accuracy",
        "object_recall": "recall",
        "object_precision": "precision",
    }
    for ours, name in names.items():
        assert_allclose(getattr(scores, ours)[1], np.mean([getattr(each, name) for each in theirs]))
    counts = ConfusionMatrix(2, measures=[Objects(0.7, components)])
    counts.update(truth=np.array(truth) > 0, pred=np.array(pred) > 0, **ids)
    assert_allclose(
        [counts.scores().mean_pq, counts.scores().mean_sq],
        [theirs[3].panoptic_quality, theirs[3].mean_matched_score],
        1e-6,
    )


@pytest.mark.parametrize("pred_ids", ["raw", "index"])
def test_the_result_file_of_cityscapes(cli, tmp_path, monkeypatch, pred_ids):
    tool, (truth, pred) = need("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling"), streets()
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)
    options = {"quiet": True, "JSONOutput": True, "evalInstLevelScore": True}  # Other tests change them.
    for option, value in (options | {"exportFile": str(tmp_path / "theirs.json")}).items():
        monkeypatch.setattr(tool.args, option, value)
    pred, known = label_ids(pred), segscore.preset("cityscapes", truth="raw").truth_map
    indices = np.array([255 if known[k] is None else known[k] for k in range(34)], np.uint8)[pred]
    pred = pred if pred_ids == "raw" else pred * (indices != 255)
    tool.evaluateImgLists(
        save_results(tmp_path / "raw", pred), save_gtfine(tmp_path / "gtFine", truth), tool.args
    )
    save_results(tmp_path / "index", indices)
    words = "eval", "gtFine", pred_ids, "--preset", "cityscapes", "--pred-ids", pred_ids
    assert cli(*words, "--cityscapes-json", "ours.json").code == 0
    ours, theirs = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("ours", "theirs"))
    assert list(ours) == list(theirs)
    assert ours.pop("confMatrix") == theirs.pop("confMatrix")
    for key, value in theirs.items():
        assert ours[key] == pytest.approx(value, abs=1e-12, nan_ok=True), key
    printed = cli(*words, "--scores", "iou,iiou").out
    for level in ("Classes", "InstClasses", "Categories", "InstCategories"):
        assert f"{theirs[f'averageScore{level}']:.4f}" in printed


def test_the_panoptic_script_of_cityscapes(tmp_path):
    tool, (truth, pred) = need("cityscapesscripts.evaluation.evalPanopticSemanticLabeling"), streets()
    folders = [tmp_path / side / "cityscapes_panoptic_val" for side in ("truth", "pred")]
    for folder, ids in zip(folders, (truth, pred), strict=True):
        save_gtfine(folder.parent, ids)
        need("cityscapesscripts.preparation.createPanopticImgs").convert2panoptic(
            str(folder.parent), setNames=["val"]
        )
    files = [folder.with_suffix(".json") for folder in folders]
    data = [json.loads(file.read_text()) for file in files]
    categories = {each["id"]: each for each in data[0]["categories"]}
    both = list(zip(data[0]["annotations"], data[1]["annotations"], strict=True))
    theirs = tool.pq_compute_single_core(0, both, *map(str, folders), categories)
    means = tool.average_pq(theirs, categories)
    save_results(tmp_path / "results", pred)
    as_ids = {
        "truth": tmp_path / "truth/val",
        "pred": tmp_path / "results",
        "preset": "cityscapes",
        "pred_ids": "raw",
    }
    for options in ({"truth": files[0], "pred": files[1]}, as_ids):
        scores = segscore.evaluate(**options, scores="pq").scores()
        for name in ("tp", "fp", "fn"):
            assert scores.objects[name][0].tolist() == [getattr(theirs[k], name) for k in categories]
            assert scores.objects[name].sum() > 10
        assert_allclose(
            [scores.mean_pq, scores.mean_sq, scores.mean_rq, scores.things_pq, scores.stuff_pq],
            [
                *(means["All"][name] for name in ("pq", "sq", "rq")),
                means["Things"]["pq"],
                means["Stuff"]["pq"],
            ],
        )
