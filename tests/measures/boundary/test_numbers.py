"""`Boundary` against a worked example, and against eroding each class's mask."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.files.synthetic import scene
from segscore.measures import Boundary
from segscore.measures.boundary import bands
from tests.helpers.needs import need
from tests.helpers.strategies import arranged, generators, layouts
from tests.helpers.surfaces import shapes_in

GROUPS = {"whole": [1, 2, 3], "core": [2, 3], "low": [0, 1], "one": [2]}


def band(mask, d):
    eroded = np.pad(mask, d)
    for axis in (0, 1):
        eroded = sliding_window_view(eroded, 2 * d + 1, axis).all(-1)
    return mask & ~eroded


def sizes(truth, pred, region, d, band=band):
    """The intersection and the union of the bands."""
    first, second = (band(np.isin(side, region), d) & (truth != 255) for side in (truth, pred))
    return (first & second).sum(), (first | second).sum()


def measured(truth, pred, labels, **settings):
    counts = ConfusionMatrix(labels, measures=[Boundary(**settings)])
    counts.update(truth=truth, pred=pred)
    return counts


def test_the_worked_example():
    truth, pred = np.zeros((2, 1, 8, 10), np.uint8)
    truth[0, 1:7, 1:6] = pred[0, 1:7, 2:7] = 1
    assert measured(truth, pred, 2).scores().boundary_iou.tolist() == [32 / 50, 8 / 28]
    truth[..., -1] = 255
    assert measured(truth, pred, Labels(2, 255)).scores().boundary_iou[0] == 24 / 48


@pytest.mark.parametrize("classes", [4, 300])
@settings(max_examples=150)
@given(rng=generators, data=st.data())
def test_classes_and_groups_against_erosion(classes, rng, data):
    shape, d = rng.choice([1, 2, 9, 40, 63, 64, 65, 150], 2), int(rng.choice([1, 1, 2, 3, 7, 33, 200]))
    truth, pred = (np.stack([shapes_in(rng, shape, 5) for _ in range(2)]) for _ in range(2))
    pred = np.where(pred > 0, pred, np.roll(truth, 1, -1))
    truth[truth == 4], pred[pred == 4] = 255, 255
    given = [arranged(side, data.draw(layouts)) for side in (truth, pred)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "_FEWEST_PIXELS", 1)
        segscore.set_num_threads(int(rng.choice([1, 7])))
        counts = measured(*given, Labels(classes, 255, groups=GROUPS), width=d)
    regions = 0, 1, 2, 3, *GROUPS.values()
    each = np.array(
        [[sizes(*pair, region, d) for region in regions] for pair in zip(truth, pred, strict=True)]
    )
    for scores, both in ((counts.sample_scores(), each), (counts.scores(), each.sum(0))):
        found = np.concatenate([scores.boundary_iou[..., :4], scores.groups.boundary_iou], axis=-1)
        with np.errstate(invalid="ignore"):
            assert_allclose(found, both[..., 0] / both[..., 1])


def test_street_scenes_of_two_sizes_against_opencv():
    cv2, counts, totals = need("cv2"), ConfusionMatrix(19, ignore=255, measures=[Boundary()]), 0

    def by_opencv(mask, d):
        eroded = cv2.erode(np.pad(mask, 1).astype(np.uint8), np.ones((3, 3), np.uint8), iterations=d)
        return mask & (eroded[1:-1, 1:-1] == 0)

    for shape, d in (((1024, 2048), 46), ((375, 500), 12)):  # 12.5 rounds to even, as in the authors' code.
        truth, pred = scene(shape, 19, seed=d)
        counts.update(truth=truth[None], pred=pred[None])
        totals = totals + np.array([sizes(truth, pred, k, d, by_opencv) for k in range(19)])
    present = totals[:, 1] > 0
    assert_allclose(counts.scores().boundary_iou[present], np.divide(*totals[present].T))
    assert counts.scores().mean_boundary_iou == pytest.approx(np.divide(*totals[present].T).mean())
    assert "band width: 12 to 46" in str(counts.scores())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratio": 2}, "a share of the diagonal"),
        ({"ratio": 0}, "a share of the diagonal"),
        ({"width": 0}, "a whole number of pixels"),
        ({"width": 1.5}, "a whole number of pixels"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Boundary(**settings)


@pytest.mark.parametrize("shape", [(5, 6), (1, 4, 5, 6)])
def test_only_images_have_bands(shape):
    with pytest.raises(ValueError, match="Boundary IoU is that of images"):
        measured(np.zeros(shape, int), np.zeros(shape, int), 2)
