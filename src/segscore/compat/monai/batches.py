"""MONAI's inputs as ours: batches of plain tensors, their channels, and the pixels that are scored."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

from torch import Tensor

from segscore.backends.errors.bad_values import LabelError
from segscore.backends.inputs.lists import LISTS, split_spacing
from segscore.backends.inputs.views import has_back_end
from segscore.support.errors import InputError, Remedy, abridge


def batches_of(y_pred: Any, y: Any, spacing: Any) -> tuple[list[tuple[Tensor, Tensor, Any]], Any]:
    """The arguments of a call as one batch, or as one for each case of a list; and the device of `y_pred`."""
    if not (isinstance(y_pred, LISTS) or isinstance(y, LISTS)):
        batches = [(_plain("y_pred", y_pred), _plain("y", y), spacing)]
    else:
        preds, truths = _cases("y_pred", y_pred), _cases("y", y)
        if len(preds) != len(truths) or not preds:
            raise ValueError(f"y_pred has {len(preds)} cases and y has {len(truths)}; give as many, and some")
        # MONAI gives each case the whole spacing, so there one list in a list stands for all cases.
        is_shared = spacing is None or isinstance(spacing, Real) or len(spacing) == 1
        spacings = [spacing] * len(preds) if is_shared else split_spacing(spacing, len(preds))
        batches = list(zip(preds, truths, spacings, strict=True))
    for pred, truth, _ in batches:
        pred_shape, true_shape = pred.shape, truth.shape
        if len(pred_shape) < 3 or pred_shape[2:] != true_shape[2:] or pred_shape[0] != true_shape[0]:
            raise ValueError(
                "y_pred and y must have the shape (cases, channels, *space), with the same cases and space, "
                f"but have {tuple(pred_shape)} and {tuple(true_shape)}"
            )
    device = batches[0][0].device
    if not has_back_end(device):
        batches = [(pred.cpu(), truth.cpu(), steps) for pred, truth, steps in batches]
    return batches, device


def require_same_channels(y_pred: Tensor, y: Tensor) -> int:
    """The number of channels. Raises unless both inputs have as many."""
    channels: int = y.shape[1]
    if y_pred.shape[1] != channels:
        raise ValueError(
            f"y_pred and y must have the same channels, but have {y_pred.shape[1]} and {channels}"
        )
    return channels


def first_channel(include_background: bool, channels: int) -> int:
    """The first channel that is scored. The only one is never the background."""
    return 0 if include_background or channels == 1 else 1


def scored_pixels(y: Tensor, ignore_index: int | None) -> Tensor | None:
    """A mask of shape (cases, 1, *space), or None if all are scored.

    With one channel, `ignore_index` is a value. With more it is a channel; or if there is no such channel,
    it stands for the pixels that are in none.
    """
    if ignore_index is None:
        return None
    if y.shape[1] == 1:
        return y != ignore_index
    if 0 <= ignore_index < y.shape[1]:
        return y[:, ignore_index, None] == 0
    return y.any(dim=1, keepdim=True).bool()


@contextmanager
def naming_bad_values(classes: int | None = None) -> Iterator[None]:
    """Puts the error for a bad value in MONAI's words. Without `classes`, the inputs are masks."""
    try:
        yield
    except LabelError as error:
        name = "y" if error.side == "truth" else "y_pred"
        if classes is None:
            allowed = "0 and 1"
            remedies = [Remedy("make a mask for each class, as AsDiscrete does")]
            if all(isinstance(value, int) and value > 1 for value in error.values):
                remedies.append(Remedy("only DiceMetric takes maps of labels, with its num_classes"))
        else:
            allowed = f"the labels 0 to {classes - 1}"
            remedies = [Remedy("num_classes counts the background too, and a void value is an ignore_index")]
        cause = f"{name} must hold only {allowed}, but holds {abridge(error.values)}"
        raise InputError(cause, remedies) from None


def _plain(name: str, given: Any) -> Tensor:
    """A tensor of no subclass, on which each access costs a fraction of what it does on a `MetaTensor`."""
    if not isinstance(given, Tensor):
        raise ValueError(f"{name} must be a torch tensor or a list of them, not a {type(given).__name__}")
    return given if type(given) is Tensor else given.as_subclass(Tensor)


def _cases(name: str, given: Any) -> list[Tensor]:
    items = given if isinstance(given, LISTS) else _plain(name, given)
    return [_plain(name, item)[None] for item in items]
