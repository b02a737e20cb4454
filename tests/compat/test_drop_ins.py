"""The drop-ins give the numbers of the tools that they replace."""

import copy
import pickle

import numpy as np
import pytest

from segscore.compat import StreamSegMetrics, keras, paddleseg
from tests.backends.test_counting import PRED, TRUTH, corner, near
from tests.helpers.backends import host


def stream(backend, truth, pred):
    metric = StreamSegMetrics(5)
    metric.update(backend.put(truth), backend.put(pred))
    return metric


def test_stream_results(backend):
    metric = stream(backend, TRUTH, PRED)
    results = metric.get_results()
    assert metric.to_str(results) == (
        "\nOverall Acc: 0.791667\nMean Acc: 0.790476\nFreqW Acc: 0.683817\nMean IoU: 0.508207\n"
    )
    assert results["Class IoU"] == near({0: 8 / 11, 1: 5 / 9, 2: 0.75, 3: 0, 4: np.nan})
    assert host(metric.confusion_matrix)[1].tolist() == [0, 5, 1, 1, 0]
    metric.reset()
    assert not host(metric.confusion_matrix).any()


def test_stream_drops_stray_truth_and_refuses_stray_predictions(backend):
    for value in (7, -1, 255):
        assert stream(backend, corner(TRUTH, value), PRED).get_results()["Mean IoU"] == near(0.501389)
    with pytest.raises(ValueError, match="pred holds the value 6"):
        stream(backend, TRUTH, corner(PRED, 6)).get_results()


def test_stream_takes_images_of_different_sizes(backend):
    metric = StreamSegMetrics(5)
    metric.update(*([backend.put(each[0]), backend.put(each[1:])] for each in (TRUTH, PRED)))
    assert metric.get_results()["Mean IoU"] == near(0.508207)


def test_stream_keeps_its_counts_when_one_image_is_bad():
    metric = StreamSegMetrics(2)
    with pytest.raises(ValueError, match="value 2"):
        metric.update([[0, 1], [1]], [[0, 1], [2]])
    with pytest.raises(ValueError, match="2 truths and 1 predictions"):
        metric.update([[0], [1]], [[0]])
    assert not metric.confusion_matrix.any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda metric: pickle.loads(pickle.dumps(metric))])
def test_a_copy_counts_on_its_own(duplicate):
    metric = StreamSegMetrics(2)
    metric.update([0], [1])
    other = duplicate(metric)
    other.update([1, 9], [1, 1])
    assert (metric.confusion_matrix.sum(), other.confusion_matrix.tolist()) == (1, [[0, 1], [0, 1]])


def test_paddleseg_mean_iou_of_given_areas():
    per_class, mean = paddleseg.mean_iou([97721, 147687], [99482, 151398], [101432, 149448])
    assert (*per_class, mean) == near((0.946973, 0.964272, 0.955623))


def test_paddleseg_scores(backend):
    areas = paddleseg.calculate_area(backend.put(PRED[:, None]), backend.put(TRUTH), 5)
    assert [host(each).tolist() for each in areas] == [[8, 5, 6, 0, 0], [9, 7, 7, 1, 0], [10, 7, 7, 0, 0]]
    assert paddleseg.mean_iou(*areas)[1] == near(0.406566)
    assert paddleseg.dice(*areas)[1] == near(0.603383 * 4 / 5)
    assert paddleseg.kappa(*areas) == near(0.690722)
    overall, precision, recall = paddleseg.class_measurement(*areas)
    assert overall == paddleseg.accuracy(*areas[:2])[1] == near(0.791667)
    assert host(precision).tolist() == near([8 / 9, 5 / 7, 6 / 7, 0, 0])
    assert host(recall).tolist() == near([0.8, 5 / 7, 6 / 7, 0, 0])


def test_paddleseg_counts_strays_as_errors_of_the_model(backend):
    for truth, pred in ((corner(TRUTH, 7), PRED), (TRUTH, corner(PRED, 6))):
        areas = paddleseg.calculate_area(backend.put(pred), backend.put(truth), 5)
        assert paddleseg.mean_iou(*areas)[1] == near(0.388384)


def test_paddleseg_keeps_an_ignored_class_in_the_label_area(backend):
    areas = paddleseg.calculate_area(backend.put([0, 1, 0, 1]), backend.put([0, 0, 1, 1]), 2, ignore_index=0)
    assert [host(each).tolist() for each in areas] == [[0, 1], [1, 1], [2, 2]]


def test_paddleseg_areas_act_like_its_tensors():
    assert (0 + paddleseg.calculate_area([0, 1], [1, 1], 2)[0]).numpy().tolist() == [0, 1]
    with pytest.raises(ValueError, match="shapes differ"):
        paddleseg.calculate_area([0, 1], [0, 1, 1], 2)


def result(backend, metric, *inputs):
    return metric(*map(backend.put, inputs)).numpy()


def test_keras_mean_iou(backend):
    assert result(backend, keras.MeanIoU(4), [0, 1, 2, 3], [0, 1, 0, 3]) == 0.625
    for pred in ([0, 1, 0, 3], [0, 1, 0, 0]):
        assert result(backend, keras.MeanIoU(4), [0, 1, 2, 3], pred, [1.0, 1, 1, 0]) == 0.5
    assert result(backend, keras.MeanIoU(5), TRUTH, PRED) == near(0.508207)
    assert result(backend, keras.MeanIoU(5, ignore_class=0), TRUTH, PRED) == near(0.366071)
    assert result(backend, keras.IoU(5, [0, 2, 4]), TRUTH, PRED) == near((8 / 11 + 0.75) / 2)


def test_keras_weights_and_ignore_class_agree(backend):
    truth = np.array([[[0, 1, 2], [0, 1, 2], [0, 1, 3]], [[0, 1, 1], [0, 1, 0], [0, 1, 2]]])[..., None]
    pred = truth.copy()
    pred[1, 1, 1] = 0
    assert result(backend, keras.MeanIoU(4), truth, pred, (truth != 3).astype(np.float32)) == near(0.910714)
    assert result(backend, keras.MeanIoU(4, ignore_class=[3]), truth, pred) == near(0.910714)


def test_keras_dense_inputs(backend):
    one_hot, scores = np.eye(5, dtype=np.float32)[TRUTH], np.eye(5, dtype=np.float32)[PRED] - 3
    one_hot[0, 0, 0] = 0  # Keras takes an empty row as class 0.
    assert result(backend, keras.OneHotMeanIoU(5), one_hot, scores) == near(0.508207)
    assert result(backend, keras.OneHotMeanIoU(5, ignore_class=0), one_hot, scores) == near(0.366071)
    assert result(backend, keras.OneHotIoU(5, [2], sparse_y_pred=True), one_hot, PRED) == 0.75
    first = keras.MeanIoU(5, sparse_y_pred=False, axis=1)
    assert result(backend, first, TRUTH, np.moveaxis(scores, -1, 1)) == near(0.508207)


def test_keras_binary_is_positive_at_the_threshold(backend):
    metric = keras.BinaryIoU(target_class_ids=[1], threshold=0.3)
    assert result(backend, metric, [0, 1, 1, 0], np.array([0.1, 0.3, 0.2, 0.9], np.float32)) == near(1 / 3)
    assert host(metric.total_cm).tolist() == [[1, 1], [1, 1]]


def test_keras_state_and_subclassing():
    class FromScores(keras.MeanIoU):
        def update_state(self, y_true, y_pred, sample_weight=None):
            return super().update_state(y_true, np.argmax(y_pred, -1), sample_weight)

    metric = FromScores(2)
    assert (metric.result().numpy(), metric.name, keras.OneHotIoU(2, [0]).name) == (
        0,
        "from_scores",
        "one_hot_iou",
    )
    assert metric([[0, 1]], [[[1, 0], [1, 0]]], sample_weight=[0.5, 1.5]) == 0.125
    assert metric.total_cm.numpy().tolist() == [[0.5, 0], [1.5, 0]]
    metric.reset_state()
    assert metric([0], [[1, 0]]) == 1
    with pytest.raises(ValueError, match="value 2"):
        metric([2], [[1, 0]])


def test_stream_matrix_is_an_attribute_as_in_the_original():
    metric = StreamSegMetrics(2)
    metric.update([0, 1], [1, 1])
    metric.confusion_matrix += np.eye(2)
    metric.confusion_matrix[0, 1] = 0
    metric.update(np.zeros((2, 1, 2)), np.zeros((2, 2)))
    assert metric.confusion_matrix.tolist() == [[5, 0], [0, 2]]
    assert metric.get_results()["Mean IoU"] == 1


def test_keras_takes_flat_inputs_and_follows_its_attributes():
    assert keras.MeanIoU(2)(np.zeros((2, 3, 3)), np.zeros(18), [2.0]) == 1
    one_hot = keras.OneHotMeanIoU(2)
    one_hot.update_state(np.eye(2)[[[0, 1]]], np.eye(2)[[[0, 0]]], [3, 5])
    assert one_hot.get_weights()[0].tolist() == [[3, 0], [5, 0]]
    binary = keras.BinaryIoU()
    binary.threshold = 0.9
    assert binary([0, 1], [0.6, 0.95]) == 1


def test_errors_name_the_arguments_of_the_drop_in():
    with pytest.raises(ValueError, match=r"shapes differ.*sparse_y_pred=False"):
        keras.MeanIoU(3).update_state([0, 1], np.eye(3)[:2])
    with pytest.raises(ValueError, match=r"value 255.*ignore_class"):
        keras.MeanIoU(3).update_state([255], [0])
    with pytest.raises(ValueError, match=r"value 3.*n_classes=4"):
        StreamSegMetrics(3).update([0], [3])
