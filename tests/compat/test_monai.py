"""What the drop-ins for MONAI refuse. tests/peers/test_monai.py compares their numbers with MONAI's."""

import subprocess
import sys

import pytest

from tests.helpers.needs import need

torch, ours = need("torch"), need("segscore.compat.monai")

ONES = torch.ones(2, 3, 4, 5)
LABELS = torch.arange(40).reshape(2, 1, 4, 5) % 3


def make(name, **options):
    thresholds = {"class_thresholds": [1, 1]} if name == "SurfaceDiceMetric" else {}
    return getattr(ours, name)(**thresholds | options)


def test_they_need_no_monai():
    code = "import sys, segscore.compat.monai; print('monai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("DiceMetric", {"per_component": True}, "per_component=True is not supported"),
        ("SurfaceDistanceMetric", {"per_component": True}, "per_component=True is not supported"),
        ("HausdorffDistanceMetric", {"distance_metric": "taxicab"}, "'taxicab' is not supported"),
        ("SurfaceDistanceMetric", {"distance_metric": "chessboard"}, "'chessboard' is not supported"),
        ("SurfaceDiceMetric", {"distance_metric": "taxicab"}, "'taxicab' is not supported"),
        ("HausdorffDistanceMetric", {"percentile": 101}, "from 0 to 100"),
        ("SurfaceDiceMetric", {"class_thresholds": [1, -1]}, "not negative"),
        ("SurfaceDiceMetric", {"class_thresholds": 1}, "a list of finite numbers"),
        ("MeanIoU", {"reduction": "median"}, "reduction must be one of.*'sum_channel'"),
    ],
)
def test_an_option_that_cannot_be_honoured(name, options, phrase):
    with pytest.raises(ValueError, match=phrase):
        make(name, **options)


@pytest.mark.parametrize("name", ours.__all__)
@pytest.mark.parametrize(
    ("y_pred", "y", "phrase"),
    [
        (ONES * 0.75, ONES, "y_pred must hold only 0 and 1.*0.75.*AsDiscrete"),
        (ONES, ONES * 2, "^y must hold only 0 and 1.*2"),
        ([ONES[0], ONES[1] * torch.nan], list(ONES), "y_pred must hold only 0 and 1.*nan"),
        (ONES, ONES[..., :4], "the same cases and space"),
        (ONES, ONES[:, :2], "channels"),
        (ONES[0, 0], ONES[0, 0], r"shape \(cases, channels, \*space\)"),
        (list(ONES), [ONES[0]], "y_pred has 2 cases and y has 1"),
        (ONES.numpy(), ONES, "y_pred must be a torch tensor"),
    ],
)
def test_a_bad_batch_loses_nothing(name, y_pred, y, phrase):
    metric = make(name)
    good = metric(ONES, ONES)
    with pytest.raises(ValueError, match=phrase):
        metric(y_pred, y)
    assert torch.equal(metric.get_buffer(), good)


def test_label_maps_need_their_number_of_classes():
    with pytest.raises(ValueError, match=r"only 0 and 1.*num_classes"):
        ours.DiceMetric()(LABELS, LABELS)
    with pytest.raises(ValueError, match="one channel of labels and num_classes"):
        ours.DiceMetric()(LABELS, ONES)
    with pytest.raises(ValueError, match="y_pred has 3 channels"):
        ours.DiceMetric(num_classes=4)(ONES, LABELS)


@pytest.mark.parametrize(
    ("y_pred", "y", "side"),
    [
        (LABELS, LABELS + 1, "y"),
        (ONES, LABELS + 1, "y"),
        (LABELS + 1, LABELS, "y_pred"),
        (LABELS + 1, ONES, "y_pred"),
    ],
)
def test_a_label_that_is_no_class(y_pred, y, side):
    with pytest.raises(ValueError, match=f"^{side} must hold only the labels 0 to 2.* 3"):
        ours.DiceMetric(num_classes=3)(y_pred, y)


def test_other_misuse():
    with pytest.raises(TypeError, match="DiceMetric takes no spacing"):
        ours.DiceMetric()(ONES, ONES, spacing=1.0)
    with pytest.raises(ValueError, match="a step for each of the 2 axes"):
        ours.SurfaceDistanceMetric()(ONES, ONES, spacing=(1.0, 1.0, 1.0))
    with pytest.raises(ValueError, match="1 class_thresholds, but 2 classes"):
        ours.SurfaceDiceMetric([1.0])(ONES, ONES)
    metric = ours.DiceMetric(reduction="mean_batch", return_with_label=["liver"])
    with pytest.raises(ValueError, match="nothing to aggregate"):
        metric.aggregate()
    metric(ONES, ONES)
    with pytest.raises(ValueError, match="1 names, but 3 classes"):
        metric.aggregate()
    metric(ONES[:, :2], ONES[:, :2])
    with pytest.raises(ValueError, match="different numbers of classes: 2, 3"):
        metric.aggregate()
