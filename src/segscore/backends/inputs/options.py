"""How the inputs of one update are to be read."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from segscore.support.errors import Code, InputError, Remedy

NEAREST = ("nearest", "nearest-exact")
LINEAR = {"bilinear": 2, "trilinear": 3}  # The modes that interpolate, and the axes that each scales.


class UpdateOptions(NamedTuple):
    """The arguments of an update apart from its arrays. They can be hashed, so plans are cached by them."""

    logits: bool = False  # Whether the prediction holds scores, and not labels.
    axis: int = 1  # The class axis of scores, on either side.
    threshold: float | None = None  # For one score per pixel: above this is class 1.
    resize: str | None = None  # How to bring the prediction to the truth's size, by torch's name for it.
    align_corners: bool = False  # As in torch, for "bilinear" and "trilinear".
    input_size: tuple[int, ...] | None = None  # The padded size that the prediction covers.
    # "one-hot" must have one greatest, positive entry at each pixel; "argmax", as in Keras, need not.
    truth: Literal["labels", "one-hot", "argmax"] = "labels"
    samples: int | None = None  # The length of axis 0, if each sample along it is to get a row.
    inclusive: bool = False  # Whether a score that equals the threshold is class 1.
    is_window: bool = False  # Whether the inputs are cut from larger ones, so cannot show they are one-hot.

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
        if self.resize not in (None, *LINEAR, *NEAREST):
            raise ValueError(
                f"resize must be 'bilinear', 'trilinear', 'nearest' or 'nearest-exact', not {self.resize!r}"
            )
        if self.resize in LINEAR and not self.logits:
            nearest = {"resize": "nearest-exact"} | ({"align_corners": None} if self.align_corners else {})
            raise InputError("labels cannot be interpolated", [Remedy("to take the nearest", nearest)])
        if self.align_corners and self.resize not in LINEAR:
            raise ValueError("align_corners=True needs resize='bilinear' or resize='trilinear'")
        if self.input_size is not None and (self.resize is None or len(self.input_size) not in self.ranks):
            raise ValueError(
                "input_size needs resize=, and is a height and a width for images, or a depth, a height and "
                f"a width for volumes; got {self.input_size} with resize={self.resize!r}"
            )

    @property
    def ranks(self) -> tuple[int, ...]:
        """How many of the last pixel axes may be resized. The first number that fits the shapes holds."""
        if self.resize is None:
            return (0,)
        if self.resize in LINEAR:
            return (LINEAR[self.resize],)
        return tuple(rank for rank in (2, 3) if self.input_size is None or len(self.input_size) == rank)

    @property
    def pred_name(self) -> str:
        """The name of the prediction's argument, for messages."""
        return "logits" if self.logits else "pred"


PLAIN = UpdateOptions()
