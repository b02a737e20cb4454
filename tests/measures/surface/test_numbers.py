"""`Surface` against worked examples, brute force, and what other tools gave for a real scan."""

import json
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import Surface, runs
from segscore.measures.surface import distances
from tests.helpers.needs import need, real_data
from tests.helpers.strategies import arranged, layouts
from tests.helpers.surfaces import CONVENTIONS, brute_force, cases, five, scores_of

GROUPS = {"whole": [1, 2, 3], "core": [2, 3], "odd": [1, 3]}


def example(name):
    truth, pred = np.zeros((2, *{"A": (7, 10), "B": (5, 6, 9), "C": (3, 3, 3)}[name]), np.uint8)
    if name == "A":
        truth[1:5, 1:5] = pred[1:5, 2:6] = pred[5, 8] = 1
        return truth, pred, (1, 1)
    if name == "B":
        truth[1:4, 1:4, 1:4] = pred[1:3, 1:5, 2:5] = pred[3, 4, 7] = 1
        return truth, pred, (2, 1, 0.5)
    truth[:] = pred[1, 1, 1] = 1
    return truth, pred, (1, 1, 1)


@pytest.mark.parametrize(
    ("name", "convention", "expected"),
    [
        ("A", "deepmind", {"hd": 4.1231056, "hd95": 4, "masd": (0.5 + 0.9919947) / 2, "nsd": 0.9129320}),
        ("A", "monai", {"hd": 4.1231056, "hd95": 2.2492423, "assd": 0.6449242, "nsd": 0.96}),
        ("A", "medpy", {"hd": 4.1231056, "hd95": 1, "assd": 0.6449242, "masd": 0.6393502}),
        ("B", "deepmind", {"hd95": 2.0615528, "masd": (0.5666092 + 0.4719440) / 2, "nsd": 0.8649279}),
        ("B", "monai", {"hd": 2.2360680, "hd95": 2.0615528, "assd": 0.6501332, "nsd": 0.7647059}),
        ("B", "medpy", {"hd": 2.2360680, "hd95": 2.0615528, "assd": 0.6501332, "masd": 0.6468400}),
        ("C", "deepmind", {"hd": 1.7320508, "hd95": 1.4142136, "masd": 2.1943063 / 2, "nsd": 0.5790986}),
        ("C", "monai", {"hd": 1.7320508, "hd95": 1.7320508, "masd": 1.2082109, "nsd": 0.2592593}),
        ("C", "medpy", {"hd": 1.7320508, "hd95": 1.7320508, "assd": 1.4009989, "masd": 1.2082109}),
    ],
)
def test_worked_examples(name, convention, expected):
    scores = scores_of(*example(name), 1, convention)
    assert {score: getattr(scores, score)[0, 1] for score in expected} == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("convention", CONVENTIONS)
@settings(max_examples=120)
@given(case=cases(classes=4), data=st.data())
def test_classes_and_groups_against_brute_force(convention, case, data):
    truth, pred, spacing = case
    truth = np.where(np.roll(pred, 3) == 3, 255, truth) if data.draw(st.booleans()) else truth
    pred = np.where(np.roll(truth, 2) == 2, 255, pred) if data.draw(st.booleans()) else pred
    assume((truth != 255).any())
    tolerance = data.draw(st.sampled_from([0, 1.5, 3.7]))
    given = (arranged(side, data.draw(layouts)) for side in (truth, pred))
    scores = scores_of(*given, spacing, tolerance, convention, Labels(4, 255, groups=GROUPS))
    found = [five(scores, k) for k in range(4)] + [five(scores.groups, k) for k in range(len(GROUPS))]
    for region, mine in zip([0, 1, 2, 3, *GROUPS.values()], found, strict=True):
        masks = (np.isin(side, region) & (truth != 255) for side in (truth, pred))
        assert_allclose(mine, brute_force(*masks, spacing, tolerance, convention), rtol=1e-9, atol=1e-12)


def hard_pair(kind, shape):
    """Masks whose distances need the transform of a plane, or more room than their runs suggest."""
    rng, (truth, pred) = np.random.default_rng(0), np.zeros((2, *shape), bool)
    radius = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) / shape - 0.5, axis=-1)
    if kind == "concentric":
        truth, pred = radius < 0.48, radius < 0.1
    elif kind == "strays":
        truth, pred = radius < 0.1, rng.random(shape) < 0.01
    elif kind == "far":
        truth[..., :3, :4], pred[..., -4:, -3:] = True, True
    elif kind == "sheets":
        truth[::2], pred[1::5] = True, True
    else:
        truth, pred = rng.random((2, *shape)) < 0.3
    return truth, pred


@pytest.mark.parametrize("convention", ["deepmind", "medpy"])
@pytest.mark.parametrize("shape", [(8, 9, 150), (5, 70, 30), (60, 200)])
@pytest.mark.parametrize("kind", ["concentric", "strays", "far", "sheets", "noise"])
def test_hard_shapes_in_many_slabs_on_several_threads(kind, shape, convention, monkeypatch):
    monkeypatch.setattr(runs, "_SLAB_PIXELS", 700)
    monkeypatch.setattr(distances, "_RUNS_PER_THREAD", 1)
    segscore.set_num_threads(3)
    (truth, pred), spacing = hard_pair(kind, shape), (2.5, 0.7, 1.1)[: len(shape)]
    scores = scores_of(truth, pred, spacing, 3, convention)
    for k, masks in enumerate([(~truth, ~pred), (truth, pred)]):
        assert_allclose(five(scores, k), brute_force(*masks, spacing, 3, convention), rtol=1e-9)


def test_the_longest_axis_and_classes_of_two_bytes():
    for axis in range(3):
        truth, pred = np.zeros((2, 65_000, 2, 2), np.int16)
        truth[0], pred[-1] = 299, 299
        truth, pred = (np.moveaxis(side, 0, axis).copy() for side in (truth, pred))
        scores = scores_of(truth, pred, (2, 2, 2), 1, "monai", Labels(300, mean_over=[298, 299]))
        assert five(scores, 299) == [2 * 64_999] * 4 + [0]
        assert np.isnan(five(scores, 298)).all()


@pytest.mark.parametrize(("penalty", "far"), [(None, math.inf), (374, 374), ("diagonal", math.hypot(8, 3))])
def test_a_class_in_one_input_or_in_neither(penalty, far):
    truth, pred = np.zeros((2, 4, 6), np.uint8)
    truth[0, 0], pred[1, 1] = 1, 2
    scores = scores_of(truth, pred, (2, 0.5), 9, "deepmind", 4, penalty=penalty)
    assert five(scores, 1) == five(scores, 2) == [far] * 4 + [0]
    assert np.isnan(five(scores, 3)).all()
    assert scores.mean("hd95", first=None) >= 2 * far / 3


@pytest.mark.parametrize(
    "tolerance", [{0: 0, "a": 1, "b": 2, "ab": 3}, {2: 2.0, 1: np.float32(1), "ab": 3, "0-2": 0}]
)
def test_a_tolerance_per_class(tolerance):
    truth = np.repeat([[0, 1, 2, 0]], 10, axis=1).repeat(9, axis=0)
    pred, labels = np.roll(truth, 3), Labels(["rest", "a", "b"], groups={"ab": [1, 2]})
    scores = scores_of(truth, pred, (1, 1), tolerance, "monai", labels)
    for k, found in enumerate([*scores.nsd[0], *scores.groups.nsd[0]]):
        masks = (np.isin(side, [0, 1, 2, [1, 2]][k]) for side in (truth, pred))
        assert found == pytest.approx(brute_force(*masks, (1, 1), k, "monai")[-1])
    listed = scores_of(truth, pred, (1, 1), np.arange(3), "monai", 3)
    assert listed.nsd.tolist() == scores.nsd.tolist()


@pytest.mark.parametrize(("convention", "tolerance"), [("deepmind", 1e-9), ("monai", 1e-5), ("medpy", 1e-9)])
def test_a_real_scan_against_the_tool_of_each_convention(convention, tolerance):
    need("nibabel")
    folder = real_data("totalseg")
    files = {"truth": folder / "example_seg.nii.gz", "pred": folder / "example_seg_fast.nii.gz"}
    scores = segscore.evaluate(**files, classes=118, measures=[Surface(2, convention)]).sample_scores()
    recorded = json.loads((folder / "surface_distances.json").read_text())[convention]
    assert len(recorded) >= 40
    assert five(scores, 13) == [math.inf] * 4 + [0]
    for label, theirs in recorded.items():
        if label != "13":
            directed = [theirs.pop(name) for name in list(theirs) if name.startswith("asd_")]
            theirs |= {"masd": sum(directed) / 2} if len(directed) == 2 else {}
            mine = {name: getattr(scores, name.removesuffix("@2"))[0, int(label)] for name in theirs}
            assert mine == pytest.approx(theirs, abs=tolerance, rel=tolerance)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": -1}, "a tolerance is a finite number that is not negative, not -1"),
        ({"tolerance": {"a": math.nan}}, "a tolerance is"),
        ({"tolerance": "2"}, "a tolerance is"),
        ({"tolerance": []}, "a tolerance is"),
        ({"tolerance": [1, 2, 3]}, "3 tolerances for 2 classes"),
        ({"tolerance": {"a": 1}}, "no tolerance for 'b'"),
        ({"tolerance": {"a": 1, "b": 2}}, "no tolerance for 'both'"),
        ({"tolerance": {"c": 1}}, "'c'"),
        ({"convention": "itk"}, "the convention is one of"),
        ({"penalty": "worst"}, "the penalty is 'diagonal' or a finite number"),
        ({"penalty": math.inf}, "the penalty is"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        ConfusionMatrix(Labels(["a", "b"], groups={"both": [0, 1]}), measures=[Surface(**settings)])


@pytest.mark.parametrize(
    ("shape", "spacing", "message"),
    [
        ((5, 6), None, "axis 0 of an update holds the samples"),
        ((2, 3, 4, 5, 6), None, "time is no axis"),
        ((2, 1, 5, 6), None, "an image with a channel or a volume of one slice"),
        ((1, 2, 65_001), None, "limit of 65,000 per axis"),
        ((1, 4, 5, 6), (1, 1), "spacing has 2 steps"),
        ((1, 4, 5), (1, -1), "positive number"),
        ((1, 1300, 1300, 1300), None, "2,147,483,648"),
    ],
)
def test_samples_that_have_no_surface_or_are_too_large(shape, spacing, message):
    counts, mask = ConfusionMatrix(2, measures=[Surface()]), np.broadcast_to(np.uint8(1), shape)
    with pytest.raises(ValueError, match=message):
        counts.update(truth=mask, pred=mask, spacing=spacing)
    assert not counts.matrix.any()


def test_a_spacing_tells_a_channel_from_a_slice():
    truth, pred, _ = example("A")
    for shape in ((1, 7, 10), (7, 10, 1)):
        given = truth.reshape(shape), pred.reshape(shape)
        image, volume = (five(scores_of(*given, (1,) * axes, 1, "monai"), 1) for axes in (2, 3))
        assert_allclose(image, brute_force(truth > 0, pred > 0, (1, 1), 1, "monai"))
        assert_allclose(volume, brute_force(*(side > 0 for side in given), (1, 1, 1), 1, "monai"))
        assert image != volume
