"""Curves and calibration from folders of soft masks."""

import numpy as np
import pytest
from PIL import Image

from segscore import Calibration, Curves, evaluate, load
from tests.helpers.channels import IDS, NAMES, overlapping, plain, stacks, structures
from tests.helpers.masks import optimised, save
from tests.helpers.needs import need

MASKS, CHANNELS = overlapping((40, 30))
TRUTH, SCORES, INSIDE = MASKS[:, 0], CHANNELS[:, 0], 1 - MASKS[:, 1]
CURVE_SCORES = ["auroc", "average_precision", "fpr95", "best_dice"]


def by_sklearn(truth, scores):
    metrics, truth, scores = need("sklearn.metrics"), truth.ravel(), scores.ravel()
    false, hits, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores)
    return [
        metrics.roc_auc_score(truth, scores),
        metrics.average_precision_score(truth, scores),
        false[np.searchsorted(hits, 0.95)],
        np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300)),
    ]


def values(counts):
    scores = counts.scores()
    return np.transpose([getattr(scores, name) for name in CURVE_SCORES])


@pytest.mark.parametrize(
    ("ext", "stored", "error"),
    [
        (".png", (255 * SCORES).astype(np.uint8), 1e-12),
        (".png", (65535 * SCORES).astype(np.uint16), 1e-12),
        (".tif", (30000 * SCORES - 15000).astype(np.int16), 1e-12),
        (".npy", SCORES.astype(np.float16), 1e-12),
        (".nii.gz", SCORES, 5e-4),
        (".npy", SCORES**8, 5e-4),
        (".npy", 9 * SCORES.astype(np.float64) - 6, 5e-4),
    ],
    ids=["8 bits", "16 bits", "signed", "half", "floats", "rare", "logits"],
)
def test_the_foreground_equals_scikit_learn(sides, tmp_path, ext, stored, error):
    plain(sides["truth"], 255 * TRUTH, ext)
    plain(sides["pred"], stored, ext)
    given = {**sides, "binary": True, "mask": plain(tmp_path / "mask", INSIDE, ext)}
    curves = evaluate(**given, scores=CURVE_SCORES)
    assert isinstance(curves, Curves)
    assert isinstance(curves.scores().auroc, float)
    assert values(curves) == pytest.approx(by_sklearn(TRUTH[INSIDE > 0], stored[INSIDE > 0]), abs=error)
    best = curves.scores()
    assert evaluate(**given, threshold=best.best_threshold).scores().dice[1] == best.best_dice


def test_jobs_add_to_the_counts_of_arrays(sides, cluster):
    truth = np.where(INSIDE, TRUTH, np.uint8(255))
    plain(sides["truth"], truth, ".png")
    plain(sides["pred"], SCORES, ".npy")
    given = {**sides, "binary": True, "ignore": 255, "scores": "auroc"}
    total = Curves(ignore=255)
    total.update(truth=truth, logits=SCORES)
    right = total.scores().to_dict()
    remote = evaluate(**given, list=IDS[1:], scheduler=cluster.scheduler.address)
    assert (evaluate(**given, list=IDS[:1]) + remote).scores().to_dict() == right
    assert (evaluate(**given, threads=3) + total).scores().support == 2 * right["support"]


def test_jpegs_and_optimised_pngs_are_read_by_their_greys(sides):
    plain(sides["truth"], TRUTH, ".png")
    few = (SCORES * 5).astype(np.uint8) ** 2 * 9 + np.arange(4, dtype=np.uint8)[:, None, None]
    for path in plain(sides["pred"], few, ".png").iterdir():
        with Image.open(optimised(path)) as image:
            assert image.mode == "P"
    assert values(evaluate(**sides, binary=True, scores="auroc")) == pytest.approx(by_sklearn(TRUTH, few))
    lossy = plain(sides["pred"].with_name("jpeg"), few, ".jpg")
    decoded = np.array([Image.open(path) for path in sorted(lossy.iterdir())])
    curves = evaluate(truth=sides["truth"], pred=lossy, binary=True, scores="auroc")
    assert values(curves) == pytest.approx(by_sklearn(TRUTH, decoded))


def test_a_prediction_with_no_data_ranks_lowest_there(sides):
    plain(sides["truth"], TRUTH, ".tif")
    plain(sides["pred"], np.where(INSIDE, SCORES.astype("f2"), np.float32(7)), ".tif", nodata=7)
    curves = evaluate(**sides, binary=True, scores="auroc")
    assert values(curves) == pytest.approx(by_sklearn(TRUTH, np.where(INSIDE, SCORES.astype("f2"), -1)))


def test_smaller_predictions_are_resized(sides):
    plain(sides["truth"], TRUTH, ".png")
    small = (255 * SCORES[:, ::2, ::2]).astype(np.uint8)
    plain(sides["pred"], small, ".png")
    curves = evaluate(**sides, binary=True, scores="auroc", resize="nearest")
    assert values(curves) == pytest.approx(by_sklearn(TRUTH, small.repeat(2, 1).repeat(2, 2)))


@pytest.mark.parametrize("way", ["channels", "files", "label map", "files and a label map"])
def test_a_curve_for_each_class(sides, way):
    scores, labels, truth = (255 * CHANNELS).astype(np.uint8), MASKS.argmax(1).astype(np.uint8), MASKS
    if "label map" in way:
        plain(sides["truth"], labels, ".png")
        truth = labels[:, None] == np.arange(3)[:, None, None]
    else:
        stacks(sides["truth"], MASKS, ".tif")
    options = {"multilabel": way == "channels", "classes": NAMES}
    if "files" in way:
        first = int("label map" in way)
        structures(sides["pred"], scores[:, first:], ".png", NAMES[first:])
        truth, scores, options["pred_pattern"] = truth[:, first:], scores[:, first:], "{id}/{class}.png"
    else:
        stacks(sides["pred"], scores, ".npy" if way == "label map" else ".tif")
    right = [by_sklearn(truth[:, k], scores[:, k]) for k in range(scores.shape[1])]
    np.testing.assert_allclose(values(evaluate(**sides, **options, scores="mean_auroc")), right)


@pytest.mark.parametrize("classes", [2, 3])
def test_calibration_equals_that_of_arrays(sides, tmp_path, classes):
    truth = TRUTH if classes == 2 else MASKS.argmax(1).astype(np.uint8)
    probabilities = SCORES if classes == 2 else (CHANNELS + 0.1) / (CHANNELS + 0.1).sum(1, keepdims=True)
    plain(sides["truth"], truth, ".png")
    plain(sides["pred"], probabilities, ".npy")
    options = {"binary": True} if classes == 2 else {"classes": 3, "pred_axis": 0}
    found = evaluate(**sides, **options, scores="ece", mask=plain(tmp_path / "mask", INSIDE, ".png"))
    right = Calibration(classes)
    right.update(truth=truth, probabilities=probabilities, weights=INSIDE > 0)
    assert found.scores().to_dict() == right.scores().to_dict()


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (SCORES[3] * np.nan, {}, r"d\.npy .*NaN"),
        ((255 * SCORES[3]).astype(np.uint8), {}, r"different units.*d\.npy holds 8 bits"),
        (SCORES[3] - 1, {"scores": "ece"}, r"d\.npy does not hold probabilities"),
        (SCORES[3], {"binary": False, "classes": "auto"}, "classes cannot be found among soft"),
        (SCORES[3], {"binary": False, "classes": 3}, "does not hold the 3 classes"),
        (SCORES[3], {"tolerance": 0}, "no measures for soft predictions"),
    ],
)
def test_mistakes(sides, last, options, message):
    plain(sides["truth"], TRUTH, ".png")
    save(plain(sides["pred"], SCORES, ".npy") / "d.npy", last)
    with pytest.raises(ValueError, match=message):
        evaluate(**sides, **{"binary": True, "scores": "auroc", **options})


def test_runs_in_other_units_do_not_add(tmp_path):
    truth = plain(tmp_path / "t", TRUTH, ".png")

    def run(name, stored):
        counts = evaluate(
            truth=truth, pred=plain(tmp_path / name, stored, ".npy"), binary=True, scores="auroc"
        )
        counts.save(tmp_path / "run.counts")
        return load(tmp_path / "run.counts")

    in_bytes, floats = run("bytes", (255 * SCORES).astype(np.uint8)), run("floats", SCORES)
    assert (floats + run("doubles", SCORES.astype(float))).scores().auroc == floats.scores().auroc
    with pytest.raises(ValueError, match="stored as 8 bits and floats"):
        in_bytes + floats
    with pytest.raises(ValueError, match="whole numbers as floats"):
        run("mixed", [*SCORES[:2], *np.round(255 * SCORES[2:])])
    run("saturated", [*SCORES[:2], *np.round(SCORES[2:])])


def with_bands(path, bands, names):
    rasterio, (count, height, width) = need("rasterio"), bands.shape
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **grid) as file:
        file.write(bands)
        file.descriptions = names
    return path


def test_the_argmax_goes_by_the_names_of_bands(tmp_path):
    truth = save(tmp_path / "truth.npy", CHANNELS[0].argmax(0))
    pred = with_bands(tmp_path / "pred.tif", CHANNELS[0, ::-1], [name.upper() for name in NAMES[::-1]])
    assert evaluate(truth=truth, pred=pred, classes=NAMES, pred_axis=0).scores().miou == 1
    numbered = with_bands(tmp_path / "numbered.tif", CHANNELS[0], ["1", "2", "3"])
    assert evaluate(truth=truth, pred=numbered, classes=3, pred_axis=0).scores().miou == 1
    with pytest.raises(ValueError, match="'LIVER' has another place"):
        evaluate(truth=truth, pred=pred, classes=["liver", "x", "y"], pred_axis=0)


def test_bands_pair_by_the_names_that_both_sides_give(tmp_path):
    files = {"truth": with_bands(tmp_path / "truth.tif", MASKS[0], NAMES), "multilabel": True}
    turned = with_bands(tmp_path / "turned.tif", MASKS[0, ::-1], NAMES[::-1])
    unnamed = with_bands(tmp_path / "unnamed.tif", MASKS[0], [None] * 3)
    for pred, classes in ((turned, 3), (turned, list("abc")), (turned, NAMES[::-1]), (unnamed, NAMES)):
        assert evaluate(**files, pred=pred, classes=classes).scores().miou == 1
    with pytest.raises(ValueError, match="only one side names its bands"):
        evaluate(**files, pred=unnamed, classes=NAMES[::-1])


def test_the_no_data_of_scores_is_not_offered_for_ignoring(tmp_path):
    files = {"truth": save(tmp_path / "t.png", TRUTH[0]), "binary": True}
    files["pred"] = save(tmp_path / "p.tif", (255 * SCORES[0]).astype(np.uint8), nodata=0)
    for options in ({"threshold": 127}, {"scores": "auroc"}):
        with pytest.raises(ValueError, match="tagged with the nodata value 0") as caught:
            evaluate(**files, **options)
        assert [each.options for each in caught.value.remedies if each.options] == [{"nodata": "none"}]


def test_a_requirement_names_a_class_that_was_numbered_anew(cli, tmp_path):
    truth = plain(tmp_path / "t", CHANNELS.argmax(1).astype(np.uint8) + 1, ".png")
    words = "eval", truth, structures(tmp_path / "p", MASKS, ".png"), "--pred-pattern", "{id}/{class}.png"
    words += "--classes", ",".join(["background", *NAMES]), "--require"
    assert "could mean two classes" in cli(*words, "dice[1]>0.1").err
    assert cli(*words, "dice[liver]>0.1").code == 0


def test_keywords_may_be_iterators(tmp_path):
    truth = np.array([[0, 1, 2, 2], [0, 1, 1, 2]], np.uint8)
    scores = np.random.default_rng(0).random((3, 2, 4), np.float32)
    files = {"truth": save(tmp_path / "t.npy", truth), "pred": save(tmp_path / "p.npy", scores)}
    counts = evaluate(**files, classes=iter("abc"), scores=iter(["auroc"]), ignore=iter([0]))
    expected = [by_sklearn(truth[truth > 0] == k, scores[k][truth > 0])[0] for k in (1, 2)]
    assert counts.labels.ignore == (0,)
    assert counts.scores().auroc[1:] == pytest.approx(expected)
