"""Arrays that are refused, and the right mIoU after each remedy of the message, in its order."""

import numpy as np

import segscore
from tests.helpers.needs import need
from tests.remedies.file_cases import BRATS, BRATS_PRED, HALF
from tests.remedies.following import mean_iou

TRUTH, PRED = np.random.default_rng(0).integers(3, size=(2, 2, 8, 10))
RIGHT = mean_iou(TRUTH.ravel(), PRED.ravel())
LOGITS = np.eye(3)[PRED].transpose(0, 3, 1, 2)
ONE_HOT = np.eye(3, dtype=int)[TRUTH].transpose(0, 3, 1, 2)
LARGE = TRUTH.repeat(2, 1).repeat(2, 2)
# One volume of two slices, and its truth at twice the depth.
VOLUME_LOGITS, DEEP = LOGITS.swapaxes(0, 1)[None], TRUTH.repeat(2, 0)[None]
CITYSCAPES = segscore.preset("cityscapes", truth="raw")
NAMED = segscore.Labels(["air", "liver", "tumour"], mean_over=["liver", "tumour"])


def grid(values):
    coordinates = {"y": np.arange(8.0), "x": np.arange(10.0)}
    return need("xarray").DataArray(values, dims=("y", "x"), coords=coordinates)


def cases():
    """By name: the arguments of `score`, with three classes unless they say, and the right scores."""
    two, image = {"classes": 2}, grid(TRUTH[0])
    return {
        "a gap in the labels": (
            {"truth": BRATS, "pred": BRATS_PRED, "classes": 4},
            [mean_iou(BRATS, BRATS_PRED)],
        ),
        "truth from 1": ({"truth": TRUTH + 1, "pred": TRUTH}, [1]),
        "truth from 1, against logits": ({"truth": PRED + 1, "logits": LOGITS}, [1]),
        "void": ({"truth": [0, 1, 2, 255], "pred": [0, 1, 2, 0]}, [1]),
        "white": ({"truth": [0, 0, 255, 255], "pred": [0, 0, 0, 255], **two}, [HALF]),
        "white and void": ({"truth": [0, 0, 9, 9, -1], "pred": [0, 0, 0, 1, 1], **two}, [HALF]),
        "ignored white": ({"truth": [0, 0, 255, 255], "pred": [0, 0, 0, 1], "ignore": 255, **two}, [HALF, 1]),
        "ignored white predictions": (
            {"truth": TRUTH.repeat(2) % 2, "pred": TRUTH.repeat(2) % 2 * 255, "ignore": 255, **two},
            [1, 0.5],
        ),
        "truth from 1, with a scheme": (
            {"truth": TRUTH + 1, "pred": TRUTH * (TRUTH != 1), "classes": NAMED},
            [0.5],
        ),
        "NaN, with weights": (
            {"truth": [0, 1, np.nan, 2], "pred": [0, 1, 0, 0], "weights": [1, 1, 1, 0]},
            [1],
        ),
        "raw predictions": ({"truth": [7, 26], "pred": [7, 26], "classes": CITYSCAPES}, [1]),
        "unknown void": ({"truth": [7, 26, 255], "pred": [0, 13, 0], "classes": CITYSCAPES}, [1]),
        "NaN": ({"truth": [0, 1, np.nan], "pred": [0, 1, 0]}, [1]),
        "probabilities": ({"truth": [0, 0, 1, 1], "pred": [0.1, 0.2, 0.3, 0.9], **two}, [HALF]),
        "logits": ({"truth": [0, 0, 1, 1], "pred": [-1.5, -2, -3, 0.2], **two}, [HALF]),
        "a threshold on labels": (
            {"truth": [0, 0, 1, 1], "pred": [1, 2, 3, 9], "threshold": 5, **two},
            [HALF],
        ),
        "one score per pixel": ({"truth": [0, 0, 1, 1], "logits": [-1, -1, 0.2, 0.9], **two}, [1, HALF]),
        "a threshold on two scores": (
            {"truth": [0, 1, 1], "logits": np.eye(2)[[0, 1, 1]], "threshold": 0, **two},
            [1],
        ),
        "logits as labels": ({"truth": TRUTH, "pred": LOGITS}, [RIGHT]),
        "channels last": ({"truth": TRUTH, "logits": LOGITS.transpose(0, 2, 3, 1)}, [RIGHT]),
        "one-hot truth": ({"truth": ONE_HOT, "logits": LOGITS}, [RIGHT]),
        "one-hot labels": ({"truth": ONE_HOT, "pred": LOGITS.astype(int)}, [RIGHT]),
        "empty one-hot pixels": (
            {"truth": ONE_HOT * (TRUTH == PRED)[:, None], "logits": LOGITS, "one_hot_truth": True},
            [1],
        ),
        "overlapping channels": (
            {"truth": [[0, 0, 0], [1, 1, 0]], "logits": np.eye(3)[:2], "one_hot_truth": True},
            [],
        ),
        "smaller labels": ({"truth": LARGE, "pred": PRED}, [RIGHT]),
        "interpolated labels": (
            {"truth": LARGE, "pred": PRED, "resize": "bilinear", "align_corners": True},
            [RIGHT],
        ),
        "smaller logits, channels last": ({"truth": LARGE, "logits": LOGITS.transpose(0, 2, 3, 1)}, [RIGHT]),
        "smaller volumes": ({"truth": DEEP, "logits": VOLUME_LOGITS}, [RIGHT]),
        "smaller volumes of labels": ({"truth": DEEP, "pred": PRED[None]}, [RIGHT]),
        "bilinear volumes": ({"truth": DEEP, "logits": VOLUME_LOGITS, "resize": "bilinear"}, [RIGHT]),
        "trilinear images": ({"truth": LARGE, "logits": LOGITS, "resize": "trilinear"}, [RIGHT]),
        "transposed": ({"truth": TRUTH, "pred": PRED.swapaxes(1, 2)}, []),
        "overflow": ({"truth": [0, 0, 1, 1], "pred": [0, 0, 0, 1], "weights": [2**62] * 4}, [HALF]),
        "other dimensions": ({"truth": image, "pred": image.T}, [1]),
        "upside down": ({"truth": image, "pred": image[::-1]}, [1]),
        "other coordinates": ({"truth": image, "pred": image.assign_coords(x=image.x + 3)}, [1]),
    }
