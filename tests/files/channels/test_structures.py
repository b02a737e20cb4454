"""`{class}` in a pattern: a file for each class, against the same, a label map or a file of channels."""

import numpy as np
import pytest

from segscore import Labels, evaluate
from tests.helpers.channels import IDS, NAMES, cells, from_arrays, overlapping, plain, stacks, structures
from tests.helpers.masks import save

TRUTH, SCORES = overlapping()
PRED = (SCORES > 0.5).astype(np.uint8)
MAPS = np.random.default_rng(2).integers(4, size=TRUTH[:, 0].shape, dtype=np.uint8)
ONE_HOT = (MAPS[:, None] == np.arange(1, 4)[:, None, None, None]).astype(np.uint8)
PATTERN = "{id}/{class}.nii.gz"
WITH_BACKGROUND = ["background", *NAMES]


@pytest.fixture
def both(sides):
    structures(sides["truth"], TRUTH)
    structures(sides["pred"], PRED)
    return {**sides, "truth_pattern": PATTERN, "pred_pattern": PATTERN}


def test_the_truth_names_the_classes(both):
    save(both["pred"] / "a" / "aorta.nii.gz", PRED[0, 0])
    counts = evaluate(**both, scores="hd95")
    assert (list(counts.labels.names), counts.matrix.tolist()) == (NAMES, cells(TRUTH, PRED))
    right = from_arrays(TRUTH, PRED, measures=counts.measures).sample_scores()
    assert list(counts.sample_scores().ids) == IDS
    np.testing.assert_array_equal(counts.sample_scores().hd95, right.hd95)
    coverage = counts.scores().to_dict()["coverage"]
    assert (coverage["files_scored"], sum(coverage["files_passed_over"].values())) == (24, 1)


def test_named_classes_choose_and_order_the_files(both):
    counts = evaluate(**both, classes=["rib_10", "liver"], list=["b", "d"])
    assert counts.matrix.tolist() == cells(TRUTH[1::2, ::-2], PRED[1::2, ::-2])


def test_one_sample_needs_no_id(both):
    one = {side: both[side] / "b" for side in ("truth", "pred")}
    counts = evaluate(**one, truth_pattern="{class}.nii.gz", pred_pattern="{class}")
    assert (list(counts.sample_scores().ids), counts.matrix.tolist()) == (["b"], cells(TRUTH[1:2], PRED[1:2]))
    with pytest.raises(ValueError, match=r"needs an \{id\}"):
        evaluate(**both | {"pred_pattern": "{class}.nii.gz"})


def test_a_folder_for_each_class_of_soft_images_with_a_mask(sides, tmp_path):
    truth, scores, inside = TRUTH[..., 0], (255 * SCORES[..., 0]).astype(np.uint8), MAPS[..., 0]
    for k, name in enumerate(NAMES):
        plain(sides["truth"] / name, 255 * truth[:, k], ".png")
        plain(sides["pred"], scores[:, k], f"-{name}.png")
    patterns = {"truth_pattern": "{class}/{id}.png", "pred_pattern": "{id}-{class}.png"}
    counts = evaluate(**sides, **patterns, threshold=127, mask=plain(tmp_path / "mask", inside, ".png"))
    assert counts.matrix.tolist() == cells(truth, scores > 127, inside[:, None] > 0)


@pytest.mark.parametrize("side", ["truth", "pred"])
def test_files_that_are_lacking(both, side):
    (both[side] / "b" / "liver.nii.gz").unlink()
    with pytest.raises(ValueError, match="lacks 1: 'liver of b'"):
        evaluate(**both)
    arrays = {"truth": TRUTH.copy(), "pred": PRED.copy()}
    arrays[side][1, 0] = 0
    assert evaluate(**both, missing="empty").matrix.tolist() == cells(**arrays)
    assert evaluate(**both, missing="skip").matrix.tolist() == cells(TRUTH[[0, 2, 3]], PRED[[0, 2, 3]])


@pytest.mark.parametrize(
    "options", [{"classes": WITH_BACKGROUND}, {"classes": NAMES, "ids": "one-based"}], ids=["0", "1"]
)
@pytest.mark.parametrize(("side", "other"), [("truth", "pred"), ("pred", "truth")])
def test_against_a_label_map(sides, side, other, options):
    plain(sides[side], MAPS)
    structures(sides[other], PRED)
    given = {f"{other}_pattern": PATTERN, f"{side}_ids": options.get("ids"), "classes": options["classes"]}
    counts = evaluate(**sides, **given, scores="nsd", tolerance=dict(zip(NAMES, [1, 0, 2], strict=True)))
    arrays = {side: ONE_HOT, other: PRED}
    assert (list(counts.labels.names), counts.matrix.tolist()) == (NAMES, cells(**arrays))
    right = from_arrays(**arrays, measures=counts.measures).sample_scores()
    np.testing.assert_allclose(counts.sample_scores().nsd, right.nsd, rtol=1e-12)


def test_a_label_map_with_sparse_codes_and_void(sides):
    plain(sides["truth"], np.where(SCORES[:, 0] < 0.2, np.uint8(255), MAPS * 10))
    structures(sides["pred"], PRED[:, 1:], names=NAMES[1:])
    labels = Labels(WITH_BACKGROUND, 255, {10 * k: k for k in range(4)}, mean_over=["rib_10"])
    counts = evaluate(**sides, pred_pattern=PATTERN, labels=labels)
    assert counts.matrix.tolist() == cells(ONE_HOT[:, 1:], PRED[:, 1:], SCORES[:, :1] >= 0.2)
    assert counts.scores().mean_dice == counts.scores().dice[1]


def test_against_channels_on_a_flipped_grid(sides):
    structures(sides["truth"], TRUTH)
    flipped = np.array([[-1.0, 0, 0, 6], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    stacks(sides["pred"], SCORES[:, :, ::-1], affine=flipped)
    counts = evaluate(**sides, truth_pattern=PATTERN, classes=NAMES, threshold=0.5)
    assert counts.matrix.tolist() == cells(TRUTH, PRED)


def test_mistakes(sides):
    plain(sides["truth"], MAPS)
    structures(sides["pred"], PRED)
    for options, message in (
        ({}, "nothing says where the truth has those"),
        ({"classes": WITH_BACKGROUND[:3]}, r"a\.nii\.gz holds the value 3"),
        ({"classes": ["x", "y"]}, "no file in .* for any of the classes 'x', 'y'"),
        ({"classes": WITH_BACKGROUND, "truth_threshold": 0.5}, "is a label map, which takes no threshold"),
        ({"classes": WITH_BACKGROUND, "mean_over": [0]}, "no file for any class in the means"),
        ({"classes": WITH_BACKGROUND, "mask": sides["pred"], "mask_pattern": PATTERN}, "only the truth and"),
    ):
        with pytest.raises(ValueError, match=message):
            evaluate(**sides, pred_pattern=PATTERN, **options)
    with pytest.raises(
        ValueError, match=r"if the prediction has a file for each class, .* '\{id\}/\{class\}'"
    ):
        evaluate(**sides, classes=4)
