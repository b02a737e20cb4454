"""Arguments that are refused before anything is counted."""

import numpy as np
import pytest

import segscore
from segscore import ConfusionMatrix, Labels
from tests.helpers.emulation import DeviceArray
from tests.helpers.needs import need

Z = np.zeros


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": Z((2, 3)), "pred": Z((3, 2))}, r"\(2, 3\).*\(3, 2\)"),
        ({"truth": Z((4, 4)), "pred": Z((4, 4)), "weights": Z(4)}, r"\(4,\).*\(4, 4\)"),
        ({"truth": Z((4, 4)), "pred": Z((4, 4)), "weights": Z((2, 4))}, r"\(2, 4\).*\(4, 4\)"),
        ({"truth": Z((1, 8, 8)), "logits": Z((1, 3, 2, 2))}, "resize='bilinear'"),
        ({"truth": Z((8, 8)), "pred": Z((2, 2))}, "resize='nearest-exact'"),
        ({"truth": Z((1, 8, 8)), "pred": Z((1, 3, 8, 8))}, "logits="),
        ({"truth": Z((8, 8)), "logits": Z((3, 8, 8))}, "length 8, but there are 3 classes.*axis=0"),
        ({"truth": Z(8), "logits": Z((8, 3)), "axis": 2}, "axis=2 is not an axis"),
        ({"truth": Z(3), "pred": Z(3), "logits": Z((3, 3))}, "both"),
        ({"truth": Z(3)}, "neither"),
        ({"truth": Z((8, 3)), "logits": Z((8, 3))}, "one_hot_truth=True"),
        ({"truth": Z(3), "logits": Z(3), "threshold": 0}, "two classes"),
        ({"truth": Z(3), "pred": Z(3), "threshold": 0}, "logits="),
        ({"truth": Z((4, 4)), "pred": Z((2, 2)), "resize": "bilinear"}, "cannot be interpolated"),
        ({"truth": Z((4, 4)), "pred": Z((2, 2)), "resize": "bicubic"}, "bicubic"),
        (
            {"truth": Z((4, 4)), "pred": Z((2, 2)), "resize": "nearest", "align_corners": True},
            "align_corners",
        ),
        ({"truth": Z((4, 4)), "pred": Z((2, 2)), "resize": "nearest", "input_size": (3, 9)}, "smaller"),
        ({"truth": Z((4, 4)), "pred": Z((4, 4)), "input_size": (4, 4)}, "needs resize"),
        ({"truth": Z((2, 4, 4)), "pred": Z((3, 2, 2)), "resize": "nearest"}, "only the height and width"),
        ({"truth": Z((4, 4)), "pred": Z((0, 2)), "resize": "nearest"}, "cannot be resized"),
        ({"truth": Z((4, 4)), "pred": Z((4, 4)), "ids": ["a"]}, r"1 ids for truth of shape \(4, 4\)"),
        ({"truth": [[0], [0, 1]], "pred": [[0], [0, 1]]}, "one by one"),
        ({"truth": Z(2), "pred": DeviceArray(Z(2))}, "truth is on cpu, pred is on cuda:0"),
        ({"truth": DeviceArray(Z(2)), "pred": DeviceArray(Z(2))}, "on cuda:0, but these counts are on cpu"),
    ],
)
def test_bad_values(arguments, message):
    counts = ConfusionMatrix(3)
    counts.update(truth=[1], pred=[2])
    with pytest.raises(ValueError, match=message):
        counts.update(**arguments)
    assert counts.matrix.sum() == counts.matrix[1, 2] == 1


@pytest.mark.parametrize(
    ("truth", "message"),
    [(["a"], "not str"), ([1j], "not complex"), (None, "not object"), (np.ma.masked_equal([1], 1), "masked")],
)
def test_bad_types(truth, message):
    counts = ConfusionMatrix(3)
    with pytest.raises(TypeError, match=f"truth.*{message}"):
        counts.update(truth=truth, pred=[0])
    assert counts.backend is None


def test_truth_and_pred_are_keywords():
    with pytest.raises(TypeError, match="positional"):
        ConfusionMatrix(2).update([0], [0])


def test_tensors_without_plain_memory():
    torch = need("torch")
    with pytest.raises(ValueError, match="pred is on the device 'meta'"):
        segscore.score(truth=[0], pred=torch.zeros(1, device="meta"), classes=2)
    with pytest.raises(TypeError, match="dense"):
        segscore.score(truth=[0], pred=torch.zeros(1).to_sparse(), classes=2)


def test_jax_tracers():
    with pytest.raises(TypeError, match="outside jit"):
        need("jax").jit(lambda pred: segscore.score(truth=[0], pred=pred, classes=2))(np.zeros(1))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"names": 0}, ValueError, "from 1 to 4,096"),
        ({"names": 10**12}, ValueError, "from 1 to 4,096"),
        ({"names": "road,car"}, TypeError, "list of names"),
        ({"names": {"road", "car"}}, TypeError, "in class order"),
        ({"names": [7, 26]}, TypeError, "use a map"),
        ({"names": ["a", "a"]}, ValueError, "repeat: 'a'"),
        ({"names": 2, "ignore": 0.5}, TypeError, "whole number"),
        ({"names": 2, "ignore": 2**63}, ValueError, "64-bit"),
        ({"names": 2, "truth_map": {1: 2}}, ValueError, "outside 0..1"),
        ({"names": 2, "groups": {"g": ["cat"]}}, ValueError, "no class is named 'cat'"),
        ({"names": 2, "groups": {"g": []}}, ValueError, "no classes"),
        ({"names": 2, "colors": [(0, 0, 0), (0, 0, 0)]}, ValueError, "two classes"),
        ({"names": 2, "colors": [(0, 0, 0), (0, 0, 256)]}, ValueError, "0 to 255"),
        ({"names": 2, "absent": "nan"}, ValueError, "skip-empty-truth"),
    ],
)
def test_bad_labels(arguments, error, message):
    with pytest.raises(error, match=message):
        Labels(**arguments)


def test_bad_thread_count():
    with pytest.raises(ValueError, match="at least 1"):
        segscore.set_num_threads(0)


def test_bools_are_no_classes():
    torch, counts = need("torch"), ConfusionMatrix(3)
    counts.update(truth=[0, 1, 2], pred=[0, 1, 2])
    for mask in ([False, True, True], np.array([False, True, True]), torch.tensor([False, True, True])):
        with pytest.raises(TypeError, match="bool"):
            counts.scores(mean_over=mask)
    with pytest.raises(TypeError, match="bool"):
        ConfusionMatrix(3, ignore=False)
    assert len(ConfusionMatrix(torch.tensor(3)).labels) == 3


def test_nothing_slips_in_through_a_list_or_a_copy_to_the_host():
    class OnGpu:
        __cuda_array_interface__ = None

    for truth, message in (
        ([np.ma.masked_equal([1], 1)], "masked"),
        ([DeviceArray(Z(1))], "cuda:0"),
        (OnGpu(), "GPU"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            ConfusionMatrix(2).update(truth=truth, pred=[[0]])
