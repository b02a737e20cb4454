"""`multilabel=True`: files that hold a channel for each class."""

import numpy as np
import pytest

from segscore import Labels, MultiLabel, evaluate, load
from segscore.measures import Lesions, Objects, Surface, Volume
from tests.helpers.channels import IDS, NAMES, cells, from_arrays, overlapping, plain, stacks
from tests.helpers.masks import UTM, save, slicer_segmentation
from tests.helpers.needs import need

TRUTH, SCORES = overlapping()
PRED = (SCORES > 0.5).astype(np.uint8)


def run(tmp_path, truth=TRUTH, pred=PRED, ext=".nii.gz", written=None, **options):
    for side, samples in (("truth", truth), ("pred", pred)):
        stacks(tmp_path / side, samples, ext, **written or {})
    return evaluate(truth=tmp_path / "truth", pred=tmp_path / "pred", multilabel=True, **options)


@pytest.mark.parametrize(
    ("ext", "axis", "is_flat"),
    [
        *((ext, -1, False) for ext in (".nii", ".nii.gz", ".nrrd", ".mha", ".npz")),
        *((".npy", axis, False) for axis in (0, -1)),
        (".tif", -1, True),
        (".png", -1, True),
    ],
)
def test_each_format(tmp_path, ext, axis, is_flat):
    truth, pred = (each[..., 0] if is_flat else each for each in (TRUTH, PRED))
    counts = run(tmp_path, truth * 255, pred, ext, {"axis": axis}, classes=NAMES)
    assert isinstance(counts, MultiLabel)
    assert counts.matrix.tolist() == cells(truth, pred)
    assert list(counts.sample_scores().ids) == IDS
    np.testing.assert_array_equal(counts.sample_scores().dice, from_arrays(truth, pred).sample_scores().dice)


@pytest.mark.parametrize("ext", [".nii.gz", ".tif"])
def test_soft_values_and_found_classes(tmp_path, ext):
    truth, scores = (each[..., 0] if ext == ".tif" else each for each in (TRUTH, SCORES))
    counts = run(tmp_path, truth, scores, ext, threshold=0.4)
    assert counts.labels.names == ("0", "1", "2")
    assert counts.matrix.tolist() == cells(truth, scores > 0.4)
    with pytest.raises(ValueError, match="threshold"):
        run(tmp_path, truth, scores, ext)
    with pytest.raises(ValueError, match=r"> 0\.4"):
        counts.without_samples() + run(tmp_path, truth, scores, ext, threshold=0.5).without_samples()


def test_measures_take_the_headers_spacing(tmp_path):
    measures = [
        *(
            Surface(tolerance={"liver": 1, "rib_10": 2.5}),
            Volume(),
        ),
        *(Objects(components=True, iou=[0.1, 0.5]), Lesions(dilation=0, min_volume=0)),
    ]
    means = ["liver", "rib_10"]
    written = {"affine": np.diag([0.5, 1, 2, 1])}
    run(tmp_path, written=written, classes=NAMES, measures=measures, mean_over=means).save(tmp_path / "run")
    found = load(tmp_path / "run")
    right = from_arrays(TRUTH, PRED, Labels(NAMES, mean_over=means), measures, spacing=(0.5, 1, 2))
    for name in ("hd95", "nsd", "truth_volume", "object_f1", "lesion_dice"):
        values = getattr(found.sample_scores(), name)
        np.testing.assert_allclose(values, getattr(right.sample_scores(), name))
        assert np.isnan(values).all(axis=0).tolist() == [False, True, False]
    assert found.scores().mean_object_f1 == right.scores().mean_object_f1


def test_masks_and_ignored_values(tmp_path):
    inside, truth = overlapping(seed=1)[0][:, 0], np.where(SCORES < 0.1, np.uint8(9), TRUTH)
    counts = run(tmp_path, truth, mask=plain(tmp_path / "mask", inside), ignore=9)
    assert counts.matrix.tolist() == cells(truth, PRED, inside[:, None] > 0)
    coverage = counts.scores().to_dict()["coverage"]
    assert coverage["files_scored"] == 12
    assert coverage["pixels_dropped"]["mask"] == 3 * (inside == 0).sum()
    assert coverage["pixels_dropped"]["ignored"] == ((truth == 9) & inside[:, None]).sum()


def test_jobs_threads_and_a_cluster_agree(tmp_path, cluster):
    whole = run(tmp_path, threads=1, scores="hd95")
    parts = run(tmp_path, list=IDS[:1], scores="hd95") + run(tmp_path, list=IDS[1:], scores="hd95")
    remote = run(tmp_path, scheduler=cluster.scheduler.address, scores="hd95")
    for counts in (parts, run(tmp_path, threads=3, scores="hd95"), remote):
        assert counts.matrix.tolist() == cells(TRUTH, PRED)
        np.testing.assert_array_equal(counts.sample_scores().hd95, whole.sample_scores().hd95)


def test_a_missing_prediction_is_all_missed(tmp_path):
    counts = run(tmp_path, pred=PRED[:3], missing="empty")
    right = from_arrays(TRUTH, PRED).sample_scores().dice
    np.testing.assert_array_equal(counts.sample_scores().dice, [*right[:3], [0, 0, 0]])
    assert counts.scores().support.tolist() == TRUTH.sum((0, 2, 3, 4)).tolist()
    assert counts.scores().to_dict()["coverage"]["missing_predictions"] == {"skipped": 0, "empty": 1}


def test_smaller_volumes_are_resized(tmp_path):
    truth = TRUTH.repeat(2, 2).repeat(2, 4)
    counts = run(tmp_path, truth, PRED, ".npy", classes=3, resize="nearest")
    assert counts.matrix.tolist() == cells(truth, PRED.repeat(2, 2).repeat(2, 4))


def test_named_bands_in_windows_with_no_data(tmp_path):
    truth, scores = (each[:1] for each in overlapping((700, 1100)))
    truth[0, 1, :40], tiled = 255, {"tiled": True, **UTM}
    files = {
        "truth": save(tmp_path / "t.tif", truth[0].transpose(1, 2, 0), nodata=255, **tiled),
        "pred": save(tmp_path / "p.tif", scores[0, ::-1].transpose(1, 2, 0), **tiled),
    }
    for side, names in (("truth", NAMES), ("pred", NAMES[::-1])):
        with need("rasterio").open(files[side], "r+") as file:
            file.descriptions = names
    counts = evaluate(**files, multilabel=True, threshold=0.5)
    assert (list(counts.labels.names), counts.matrix.tolist()) == (NAMES, cells(truth, scores > 0.5))
    with pytest.raises(ValueError, match="'liver' has another place among the classes"):
        evaluate(**files, multilabel=True, threshold=0.5, classes=["x", "liver", "y"])


def test_slicers_segments_go_by_their_names(tmp_path):
    truth, pred = TRUTH[0], PRED[0]
    files = {
        "truth": slicer_segmentation(tmp_path / "t.seg.nrrd", truth, [(NAMES[k], k, 1) for k in range(3)]),
        "pred": slicer_segmentation(tmp_path / "p.seg.nrrd", pred * 5, [(NAMES[k], k, 5) for k in (2, 0, 1)]),
    }
    assert evaluate(**files, multilabel=True).matrix.tolist() == cells(TRUTH[:1], PRED[:1])
    for name, segments in (("a", 2), ("b", 3)):
        slicer_segmentation(
            tmp_path / "all" / f"{name}.seg.nrrd", truth, [(NAMES[k], k, 1) for k in range(segments)]
        )
    with pytest.raises(ValueError, match="'rib_10', which the first truth lacks"):
        evaluate(truth=tmp_path / "all", pred=tmp_path / "all", multilabel=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 4}, r"shape \(7, 6, 5, 3\), which does not hold the 4 classes"),
        ({"scores": "kappa"}, "kappa needs one class per pixel"),
        ({"scores": ["dice", "auroc"]}, "dice and auroc come from different counts"),
        ({"scores": "ece", "classes": 3}, "ece needs one class per pixel"),
        ({"ignore": "liver", "classes": NAMES}, "no class such as 'liver'"),
        ({"ignore": 1}, "0 and 1 cannot be ignored"),
        ({"pred": PRED[:, :2]}, "does not hold the 3 classes"),
        ({"truth": TRUTH[:, :1], "pred": PRED[:, :1]}, "does not hold a channel for each class"),
        ({"pred": PRED * np.arange(1, 8, dtype="u1")[:, None, None]}, "a binary side holds 0 and one"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run(tmp_path, **options)


def test_a_volume_that_is_cut_short(tmp_path):
    run(tmp_path)
    path = tmp_path / "pred" / "c.nii.gz"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"c\.nii\.gz"):
        evaluate(truth=tmp_path / "truth", pred=tmp_path / "pred", multilabel=True)


def test_bands_are_aligned_to_the_truth_and_have_boundaries(sides):
    truth, pred = TRUTH[..., 0], PRED[..., 0]
    stacks(sides["truth"], truth, ".tif", **UTM)
    finer = {**UTM, "transform": (5, 0, 300000, 0, -5, 5000000)}
    stacks(sides["pred"], pred.repeat(2, 2).repeat(2, 3), ".tif", **finer)
    assert evaluate(**sides, multilabel=True, align="truth").matrix.tolist() == cells(truth, pred)
    counts = evaluate(**sides, multilabel=True, align="truth", scores="boundary_iou")
    right = from_arrays(truth, pred, measures=counts.measures)
    np.testing.assert_array_equal(counts.scores().boundary_iou, right.scores().boundary_iou)
