"""Inputs as class indices, against the NumPy oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segscore
from segscore.backends.cpu.class_maps import class_maps
from segscore.backends.inputs.lookup import lookup_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.plan import make_plan
from segscore.backends.inputs.views import view
from tests.backends.test_labels_property import CASES, ODD_VALUES, dtype_named, schemes, storable
from tests.helpers.backends import fenced
from tests.helpers.needs import need
from tests.helpers.oracle import expected_maps
from tests.helpers.strategies import LAYOUTS, arranged, generators, layouts, run_lengths, runs, shapes


def maps_of(labels, truth_array, pred, weights=None, **options):
    arrays = [each for each in (truth_array, pred, weights) if each is not None]
    views = [view("input", fenced(np.asarray(each), at_end=True)) for each in arrays]
    truth, pred, weights, *_ = *(each.layout for each in views), None
    return class_maps(make_plan(lookup_of(labels), truth, pred, weights, UpdateOptions(**options)), views)


def assert_maps(found, wanted, classes):
    for mine, theirs in zip(found, wanted, strict=True):
        assert isinstance(mine, np.ndarray)
        np.testing.assert_array_equal(mine, theirs.astype("u1" if classes <= 254 else "u2"), strict=True)


@pytest.mark.parametrize(("truth", "pred", "weight_dtype", "classes"), CASES)
def test_stored_labels(truth, pred, weight_dtype, classes):
    @settings(max_examples=25)
    @given(st.data(), generators, schemes(classes), shapes, run_lengths)
    def run(data, rng, labels, shape, length):
        segscore.set_num_threads(data.draw(st.sampled_from([1, 3])))
        sides, weights = [], None
        for name in (truth, pred):
            values = storable([*range(classes), *ODD_VALUES], dtype_named(name))
            sides.append(arranged(runs(rng, values, shape, length), data.draw(layouts)))
        if weight_dtype:
            amounts = np.array([0, 1, 0.1, 100]).astype(weight_dtype)
            weight_shape = [n if rng.random() < 0.8 else 1 for n in shape]
            weights = arranged(runs(rng, amounts, weight_shape, length), data.draw(layouts))
        samples = shape[0] if shape and data.draw(st.booleans()) else None
        found = maps_of(labels, *sides, weights, samples=samples)
        assert_maps(found, expected_maps(labels, *sides, weights), classes)

    run()


def test_axes_that_are_both_permuted_and_flipped():
    labels, stored = segscore.Labels(24), np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    truth = stored.transpose(1, 2, 0)[::-1]
    assert_maps(maps_of(labels, truth, truth[:, None].copy()), (truth, truth), 24)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [1, -1])
def test_logits_and_one_hot_truth(axis, layout):
    rng, labels = np.random.default_rng(0), segscore.Labels(9, ignore=4)
    truth, logits = rng.integers(9, size=(3, 5, 77)), rng.normal(size=(3, 5, 77, 9)).astype(np.float32)
    pred = logits.argmax(-1)
    logits[1, 2, :, 3], pred[1, 2] = np.nan, 10
    inputs = (
        arranged(np.moveaxis(x, -1, axis).copy(), layout) for x in (np.eye(9, dtype="u1")[truth], logits)
    )
    found = maps_of(labels, *inputs, logits=True, axis=axis, truth="one-hot")
    assert_maps(found, expected_maps(labels, truth, pred, pred_is_index=True), 9)


def test_a_threshold():
    scores = np.random.default_rng(0).random((2, 7, 33), np.float32)
    found = maps_of(segscore.Labels(2), scores > 0.5, scores[:, None], logits=True, threshold=0.3)
    assert_maps(found, (scores > 0.5, scores > 0.3), 2)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "nearest-exact"])
def test_resized_logits_on_several_threads(mode):
    torch, logits = need("torch"), np.random.default_rng(0).normal(size=(2, 3, 75, 251))
    pred = torch.nn.functional.interpolate(torch.from_numpy(logits), (300, 1004), mode=mode).argmax(1).numpy()
    truth = np.flip(pred)
    segscore.set_num_threads(3)
    assert_maps(maps_of(segscore.Labels(3), truth, logits, logits=True, resize=mode), (truth, pred), 3)
