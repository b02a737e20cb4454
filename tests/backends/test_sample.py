"""The pixels that a measure reads, on each back end, against the NumPy oracle."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segscore
from segscore.storage.columns import SampleMeasure
from tests.backends.test_labels_property import CASES, dtype_named, schemes, storable
from tests.helpers.needs import need
from tests.helpers.oracle import expected_maps
from tests.helpers.strategies import LAYOUTS, arranged, generators, layouts, run_lengths, runs, shapes


def maps_of(kernels, labels, **inputs):
    seen = []

    @dataclass(frozen=True)
    class Looking(SampleMeasure):
        _COLUMNS = {}  # noqa: RUF012

        def _of_sample(self, sample, regions):
            seen.append(sample.maps)
            return {}

    kernels.update(segscore.ConfusionMatrix(labels, measures=[Looking()]), **inputs)
    return [np.stack(side) for side in zip(*seen, strict=True)]


def assert_maps(found, wanted, classes):
    for mine, theirs in zip(found, wanted, strict=True):
        assert isinstance(mine, np.ndarray)
        np.testing.assert_array_equal(mine, theirs.astype("u1" if classes <= 254 else "u2"), strict=True)


@pytest.mark.parametrize(("truth", "pred", "weight_dtype", "classes"), CASES)
def test_stored_labels(kernels, truth, pred, weight_dtype, classes):
    measurable = schemes(classes).filter(lambda labels: len(labels.ignored_classes) < classes)

    @settings(max_examples=25 if kernels.kind == "cpu" else 4)
    @given(st.data(), generators, measurable, shapes.filter(all), run_lengths)
    def run(data, rng, labels, shape, length):
        shape, sides, weights = shape if len(shape) > 0 and shape[0] < 5 else (2, *shape), [], None
        for name, mapping in ((truth, labels.truth_map), (pred, labels.pred_map)):
            values = storable(
                [*(range(classes) if mapping is None else mapping), *labels.ignore], dtype_named(name)
            )
            sides.append(arranged(runs(rng, values, shape, length), data.draw(layouts)))
        if weight_dtype:
            amounts = np.array([0, 1, 0.1, 100]).astype(weight_dtype)
            weight_shape = [n if rng.random() < 0.8 else 1 for n in shape]
            weights = arranged(runs(rng, amounts, weight_shape, length), data.draw(layouts))
        found = maps_of(kernels, labels, truth=sides[0], pred=sides[1], weights=weights)
        assert_maps(found, expected_maps(labels, *sides, weights), classes)

    run()


def test_axes_that_are_both_permuted_and_flipped(kernels):
    labels, stored = segscore.Labels(48), np.arange(48, dtype=np.uint8).reshape(2, 2, 3, 4)
    truth = stored.transpose(2, 3, 0, 1)[::-1, :, ::-1]
    assert_maps(maps_of(kernels, labels, truth=truth, pred=truth[:, None].copy()), (truth, truth), 48)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [1, -1])
def test_logits_and_one_hot_truth(kernels, axis, layout):
    rng, labels = np.random.default_rng(0), segscore.Labels(9, ignore=4)
    truth, logits = rng.integers(9, size=(3, 5, 77)), rng.normal(size=(3, 5, 77, 9)).astype(np.float32)
    pred, truth[1, 2] = logits.argmax(-1), 4
    logits[1, 2, :, 3], pred[1, 2] = np.nan, 10
    one_hot, logits = (
        arranged(np.moveaxis(x, -1, axis).copy(), layout) for x in (np.eye(9, dtype="u1")[truth], logits)
    )
    found = maps_of(kernels, labels, truth=one_hot, logits=logits, axis=axis, one_hot_truth=True)
    assert_maps(found, expected_maps(labels, truth, pred, pred_is_index=True), 9)


def test_a_threshold(kernels):
    scores = np.random.default_rng(0).random((2, 7, 33), np.float32)
    found = maps_of(kernels, 2, truth=scores > 0.5, logits=scores[:, None], threshold=0.3)
    assert_maps(found, (scores > 0.5, scores > 0.3), 2)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "nearest-exact"])
def test_resized_logits(kernels, mode):
    torch, logits = need("torch"), np.random.default_rng(0).normal(size=(2, 3, 15, 51))
    pred = torch.nn.functional.interpolate(torch.from_numpy(logits), (60, 204), mode=mode).argmax(1).numpy()
    truth = np.flip(pred)
    assert_maps(maps_of(kernels, 3, truth=truth, logits=logits, resize=mode), (truth, pred), 3)
