"""A sample's entries are its own, whichever samples it is measured with."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import segscore
from segscore import ConfusionMatrix, Labels
from segscore.measures import Boundary, InstanceIoU, Lesions, Objects, Panoptic, Surface, Volume
from segscore.measures.boundary import bands
from segscore.measures.objects import tally
from segscore.storage import columns
from segscore.storage.accumulator import state_of
from tests.helpers.objects import VOID, instances

LABELS = Labels(4, VOID, groups={"low": [1, 2], "high": [2, 3]})
BOTH = "truth_instances", "pred_instances"
# Each measure, the ids that it is given, and the numbers of axes that its samples may have.
MEASURES = {
    "ids": (Objects([0.2, 0.5, 0.7], min_size=2), BOTH, (1, 2, 3)),
    "components": (Objects([0.3, 0.6], components=True), (), (2, 3)),
    "ids and components": (Objects(components=True), BOTH[:1], (2, 3)),
    "coco": (Panoptic([1, 2]), BOTH, (1, 2, 3)),
    "kitti": (Panoptic([1, 2], "kitti", 4), BOTH, (1, 2)),
    "iiou": (InstanceIoU({1: 9, 2: 20}), BOTH[:1], (1, 2, 3)),
    "bands": (Boundary(width=2), (), (2,)),
    "volumes": (Volume(), (), (1, 3)),
    "surfaces": (Surface(1.5), (), (2,)),
    "lesions": (Lesions(1, 2), (), (3,)),
}
SHAPES = {1: (301,), 2: (23, 37), 3: (7, 11, 9)}
LAYOUTS = {
    "C order": lambda array: array,
    "Fortran order": np.asfortranarray,
    "bytes": lambda array: array.astype(np.uint8),
    "backwards": lambda array: np.flip(np.flip(array).copy()),
}


def columns_of(measure, inputs, size):
    counts = ConfusionMatrix(LABELS, measures=[measure])
    for first in range(0, len(inputs["truth"]), size):
        some = {name: each[first : first + size] for name, each in inputs.items()}
        counts.update(**some, ids=range(first, first + len(some["truth"])))
    return columns.joined(state_of(counts).snapshot().blocks)


@pytest.fixture(params=["as it is", "in small pieces"])
def pieces(request, monkeypatch):
    if request.param == "in small pieces":
        monkeypatch.setattr(columns, "_PIXELS_AT_ONCE", 7 << 12)
        monkeypatch.setattr(tally, "_SLAB_PIXELS", 1000)
        monkeypatch.setattr(tally, "_MANY_KEYS", 30)
        monkeypatch.setattr(bands, "_FEWEST_PIXELS", 2000)
        segscore.set_num_threads(3)
    yield
    segscore.set_num_threads(None)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "axes"), [(name, n) for name, row in MEASURES.items() for n in row[2]])
def test_a_batch_equals_its_samples(name, axes, layout, pieces):
    (measure, ids, _), rng = MEASURES[name], np.random.default_rng(axes)
    samples = [np.array(instances(rng, SHAPES[axes], 4, 12)) for _ in range(12)]
    samples += [samples[-1], np.zeros_like(samples[0]), rng.integers(4, size=samples[0].shape)] * 2
    arrays = dict(zip(("truth", "pred", *BOTH), map(LAYOUTS[layout], np.stack(samples, 1)), strict=True))
    inputs = {key: arrays[key] for key in ("truth", "pred", *ids)}
    inputs["spacing"] = rng.uniform(1, 2, (len(samples), axes))
    together, alone = (columns_of(measure, inputs, size) for size in (len(samples), 1))
    assert together.keys() == alone.keys() > {columns.COUNTS}
    for column in alone:
        assert_allclose(together[column], alone[column], rtol=1e-12, err_msg=column)


def test_more_planes_than_runs_can_number():
    truth = np.ones((250, 300, 2, 2), np.uint8)
    counts = ConfusionMatrix(2, measures=[Objects(components=True)])
    counts.update(truth=truth, pred=truth)
    assert counts.scores().objects["tp"][..., 1].item() == 250
