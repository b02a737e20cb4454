"""Each convention of `Surface` against the tool that it is named for."""

import warnings

import numpy as np
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose

from segscore.measures.surface.areas import corner_areas
from tests.helpers.needs import need
from tests.helpers.surfaces import cases, five, scores_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
TOLERANCE = 2.3


def test_the_area_of_each_corner():
    tables, spacing = need("surface_distance.lookup_tables"), (2.0, 1.1, 0.7)
    theirs = tables.create_table_neighbour_code_to_surface_area(spacing)
    assert_allclose(corner_areas(spacing), [theirs[int(f"{code:08b}"[::-1], 2)] for code in range(256)])


@settings(max_examples=150)
@given(cases())
def test_surface_distance(case):
    tool, (truth, pred, spacing) = need("surface_distance"), case
    assume(truth.any() and pred.any())  # It needs `np.Inf` for an empty side, which NumPy 2 lacks.
    found = tool.compute_surface_distances(truth > 0, pred > 0, spacing)
    hd, hd95, _, masd, nsd = five(scores_of(*case, TOLERANCE, "deepmind"), 1)
    theirs = (
        tool.compute_robust_hausdorff(found, 100),
        np.mean(tool.compute_average_surface_distance(found)),
        tool.compute_surface_dice_at_tolerance(found, TOLERANCE),
    )
    assert_allclose((hd, masd, nsd), theirs, rtol=1e-9, atol=1e-12)
    # Where exactly 95% of the area is within a distance, its answer depends on rounding.
    assert hd95 == pytest.approx(tool.compute_robust_hausdorff(found, 95 - 1e-10), rel=1e-9)


@settings(max_examples=150)
@given(cases())
def test_monai(case):
    metrics, torch, (truth, pred, spacing) = need("monai.metrics"), need("torch"), case
    assume(truth.any() and pred.any())
    pair = [torch.from_numpy(side[None, None].astype(np.float32)) for side in (pred, truth)]
    options = {"include_background": True, "spacing": spacing}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = (
            metrics.compute_hausdorff_distance(*pair, **options),
            metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
            metrics.compute_average_surface_distance(*pair, symmetric=True, **options),
            metrics.compute_surface_dice(*pair, [TOLERANCE], **options),
        )
    hd, hd95, assd, _, nsd = five(scores_of(*case, TOLERANCE, "monai"), 1)
    assert_allclose((hd, hd95, assd, nsd), [each.item() for each in theirs], rtol=2e-5, atol=1e-5)


@settings(max_examples=150)
@given(cases())
def test_medpy(case):
    tool, (truth, pred, spacing) = need("medpy.metric.binary"), case
    assume(truth.any() and pred.any())  # It raises otherwise.
    theirs = [function(pred, truth, spacing) for function in (tool.hd, tool.hd95, tool.assd)]
    theirs.append((tool.asd(pred, truth, spacing) + tool.asd(truth, pred, spacing)) / 2)
    assert_allclose(five(scores_of(*case, TOLERANCE, "medpy"), 1)[:4], theirs, rtol=1e-9, atol=1e-12)
