"""`Objects` against StarDist, and its components against cc3d."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from segscore import ConfusionMatrix
from segscore.measures import Objects
from tests.helpers.needs import need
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
