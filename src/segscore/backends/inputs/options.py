"""How the inputs of one update are to be read."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from segscore.support.errors import Code, InputError, Remedy

NEAREST = ("nearest", "nearest-exact")


class UpdateOptions(NamedTuple):
    """The hashable arguments of an update. `samples` is the number of ids, if there are any.

    One-hot truth must have one greatest, positive entry at each pixel; "argmax" truth, as in Keras, need not.
    """

    logits: bool = False
    axis: int = 1
    threshold: float | None = None
    resize: str | None = None
    align_corners: bool = False
    input_size: tuple[int, ...] | None = None
    truth: Literal["labels", "one-hot", "argmax"] = "labels"
    samples: int | None = None
    inclusive: bool = False
    # The inputs are a window or a chunk of larger ones, so their axes do not show whether those are one-hot.
    is_window: bool = False

    def check(self, classes: int) -> None:
        """Refuse combinations that mean nothing."""
        if self.threshold is not None:
            if not self.logits:
                scores = Remedy("if pred holds scores", {"logits": Code("pred"), "pred": None})
                raise InputError("a threshold applies to scores, and not to labels", [scores])
            if classes != 2:
                raise ValueError(f"threshold= makes two classes, but there are {classes}")
            if math.isnan(self.threshold):
                raise ValueError("threshold is NaN")
        if self.resize not in (None, "bilinear", *NEAREST):
            raise ValueError(f"resize must be 'bilinear', 'nearest' or 'nearest-exact', not {self.resize!r}")
        if self.resize == "bilinear" and not self.logits:
            nearest = {"resize": "nearest-exact"} | ({"align_corners": None} if self.align_corners else {})
            raise InputError("labels cannot be interpolated", [Remedy("to take the nearest", nearest)])
        if self.align_corners and self.resize != "bilinear":
            raise ValueError("align_corners=True needs resize='bilinear'")
        if self.input_size is not None and (self.resize is None or len(self.input_size) != 2):
            raise ValueError(f"input_size is a height and a width, and needs resize=; got {self.input_size}")

    @property
    def pred_name(self) -> str:
        return "logits" if self.logits else "pred"


PLAIN = UpdateOptions()
