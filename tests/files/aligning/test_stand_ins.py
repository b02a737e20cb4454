"""A missing prediction under the options that say how to read one, and a header that a writer made up."""

import numpy as np
import pytest

import segscore
from tests.helpers.masks import UTM, save

LABELS = np.random.default_rng(0).integers(3, size=(6, 8), dtype=np.uint8)
TWO_BANDS = np.dstack([2 - LABELS, LABELS])


@pytest.mark.parametrize(
    ("truth", "pred", "options"),
    [
        (LABELS, np.eye(3, dtype=np.float32)[LABELS], {"pred_axis": 0}),
        (LABELS, TWO_BANDS, {"pred_layer": 2}),
        (TWO_BANDS, LABELS, {"truth_layer": 2}),
        (TWO_BANDS, LABELS, {"truth_layer": 2, "align": "truth"}),
    ],
)
def test_a_missing_prediction_needs_no_layers_or_scores(sides, truth, pred, options):
    for name in ("a.tif", "b.tif"):
        save(sides["truth"] / name, truth, **UTM)
    save(sides["pred"] / "a.tif", pred, **UTM)
    counts = segscore.evaluate(**sides, classes=3, missing="empty", **options)
    pixels = np.bincount(LABELS.ravel())
    assert (counts.matrix.tolist(), counts.missed.tolist()) == (np.diag(pixels).tolist(), pixels.tolist())


@pytest.mark.parametrize(("name", "signs"), [("b.nii", [1.0, 1, 1, 1]), ("b.mha", [-1.0, -1, 1, 1])])
def test_a_volume_that_lost_its_header_is_not_resampled(tmp_path, name, signs):
    volume = LABELS.reshape(6, 4, 2)
    truth = save(tmp_path / "a.nii", volume, affine=np.diag([0.8, 0.8, 2, 1]))
    pred = save(tmp_path / name, volume, affine=np.diag(signs))
    with pytest.raises(ValueError, match=rf"(?s){name}.*saved without its place.*align='index'"):
        segscore.evaluate(truth=truth, pred=pred, classes=3, align="truth")
