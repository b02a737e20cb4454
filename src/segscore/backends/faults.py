"""The errors for values that cannot be counted."""

from __future__ import annotations

import math
from collections.abc import Sequence

from segscore.labels import Labels, abridge


class LabelError(ValueError):
    """A scored pixel holds a value that is no class. `side` is "truth" or "pred"."""

    def __init__(self, message: str, side: str, values: Sequence[float]) -> None:
        super().__init__(message)
        self.side, self.values = side, tuple(values)

    def __reduce__(self) -> tuple[type[LabelError], tuple[object, ...]]:
        return LabelError, (str(self), self.side, self.values)


def describe(labels: Labels, which: int, values: Sequence[float] | None) -> ValueError:
    """The error for input `which` (truth, prediction, weights). `values` is None if it holds scores."""
    if values is not None and which == 2:
        return ValueError(
            f"weights must be finite and not negative, and fit an int64 if whole, but hold {abridge(values)}"
        )
    if values is not None:
        return _bad_labels(labels, ("truth", "pred")[which], values)
    if which == 1:
        return ValueError("logits hold NaN at a scored pixel")
    return ValueError(
        "one-hot truth has a pixel with NaN or no positive entry; drop void pixels with weights="
    )


def _bad_labels(labels: Labels, side: str, values: Sequence[float]) -> LabelError:
    """The error for stored labels, with the likely remedy."""
    values = [int(v) if math.isfinite(v) and v == int(v) else v for v in values]
    found = f"{side} holds the value{'s' * (len(values) > 1)} {abridge(values)}"
    ids = getattr(labels, f"{side}_ids")
    if any(isinstance(value, float) for value in values):
        remedy = (
            "pass scores as logits=, with threshold= if there is one score per pixel"
            if side == "pred"
            else "for one-hot truth pass one_hot_truth=True, and leave out pixels with weights="
        )
        message = f"{found}, but labels must be whole numbers; {remedy}"
    elif labels.preset:
        other = "index" if ids == "raw" else "raw"
        message = (
            f"{found}, which the {ids} ids of {labels.preset} do not include; "
            f"if it holds {other} ids, use preset(..., {side}={other!r})"
        )
    elif getattr(labels, f"{side}_map") is not None:
        message = f"{found}, which {side}_map does not list; map every value to a class or to None"
    else:
        message = f"{found}, but the classes are 0 to {len(labels) - 1}; "
        if len(labels) == 2 and values == [255]:
            message += f"if 255 is the foreground, pass {side} > 0; if it marks void pixels, pass ignore=255"
        else:
            message += "check the number of classes, or list void values in ignore="
    return LabelError(message, side, values)
