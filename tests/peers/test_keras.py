"""The Keras drop-ins against Keras on TensorFlow, both fed TensorFlow's tensors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from segscore.compat import keras as drop_in
from tests.peers.apart import process
from tests.peers.cases import ABSENT, CLASSES, VOID, counted, documented, masks, near, one_hot, seeds


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("keras"))
    with process("keras", "tensorflow", KERAS_BACKEND="tensorflow", KERAS_HOME=home) as call:
        yield lambda name, options, *inputs, dtype=None: call(_results, name, options, inputs, dtype)


def _results(name, options, inputs, dtype):
    """Of the drop-in and of Keras: the result after two batches, the matrix, and the result after a reset."""
    import keras
    import tensorflow as tf

    tensors = [tf.constant(each) for each in inputs]
    tensors[1] = tf.cast(tensors[1], dtype or tensors[1].dtype)
    found = []
    for module in (drop_in, keras.metrics):
        metric = getattr(module, name)(**options)
        metric.update_state(*(each[:2] for each in tensors))
        running = metric(*(each[2:] for each in tensors)).numpy()
        assert running == metric.result().numpy()
        matrix = metric.total_cm.numpy()
        metric.reset_state()
        found.append((running, matrix, metric.result().numpy()))
    return found


def assert_same(ours, theirs):
    assert 0 < ours[0] == near(theirs[0])
    assert_array_equal(ours[1], theirs[1])
    assert ours[2] == theirs[2] == 0


def scores_of(pred, seed):
    """Classes last, and coarse enough to tie."""
    hot = np.moveaxis(one_hot(pred), 1, -1)
    return (3 * hot - np.random.default_rng(seed).integers(4, size=hot.shape)).astype(np.float32)


@seeds
@pytest.mark.parametrize("ignore", [None, VOID, -1, 0])
@pytest.mark.parametrize("weighted", [False, True])
def test_labels(both, seed, ignore, weighted):
    truth, pred = masks(seed, ignore)
    weights = np.random.default_rng(seed).integers(4, size=truth.shape) if weighted else None
    inputs = [truth, pred, weights][: 2 + weighted]
    options = {"num_classes": CLASSES, "ignore_class": ignore}
    ours, theirs = both("MeanIoU", options, *inputs)
    assert_same(ours, theirs)
    assert documented("Keras MeanIoU", counted(truth, pred, ignore, weights=weights)) == near(theirs[0])
    assert_same(*both("IoU", {**options, "target_class_ids": [0, 2, ABSENT, 5, 6]}, *inputs))


@seeds
def test_a_predicted_void_is_a_miss_that_keras_drops(both, seed):
    truth, pred = masks(seed, VOID, missed=True)
    ours, theirs = both("MeanIoU", {"num_classes": CLASSES, "ignore_class": VOID}, truth, pred)
    cm = counted(truth, pred, VOID)
    assert ours[0] == near(cm.scores().miou, 1e-12)
    assert theirs[0] == near(counted(truth, pred, VOID, weights=pred != VOID).scores().miou)
    assert documented("Keras MeanIoU", cm) == near(theirs[0])
    assert ours[0] < theirs[0] - 0.01
    assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_scores(both, axis, dtype):
    truth, pred = masks(0, VOID)
    options = {"num_classes": CLASSES, "ignore_class": VOID, "sparse_y_pred": False, "axis": axis}
    assert_same(*both("MeanIoU", options, truth, np.moveaxis(scores_of(pred, 0), -1, axis), dtype=dtype))


@seeds
@pytest.mark.parametrize("ignore", [None, 0])
def test_one_hot(both, seed, ignore):
    truth, pred = masks(seed, ignore)
    hot = np.moveaxis(one_hot(truth), 1, -1).astype(np.float32)
    hot[0, 5], hot[1, 5, :, 2] = 0, 1  # An empty row and tied channels go to the first.
    options = {"num_classes": CLASSES, "ignore_class": ignore}
    assert_same(*both("OneHotMeanIoU", options, hot, scores_of(pred, seed)))
    some = {**options, "target_class_ids": [0, 1, ABSENT], "sparse_y_pred": True}
    assert_same(*both("OneHotIoU", some, hot, pred))


@pytest.mark.parametrize("threshold", [0.5, 0.3, 0.7])
@pytest.mark.parametrize("targets", [[0, 1], [1]])
def test_binary(both, threshold, targets):
    truth = (masks(0)[0] > 0).astype(np.int64)
    scores = (np.random.default_rng(0).integers(8, size=truth.shape) + 3 * truth) / 10
    options = {"target_class_ids": targets, "threshold": threshold}
    assert_same(*both("BinaryIoU", options, truth, scores.astype(np.float32)))
