"""Refusing a threshold that is in another unit than a file's values: fractions, 8 bits or 16 bits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import THRESHOLDS
from segscore.support.errors import InputError, Remedy

# Nobody cuts scores this many times below the greatest.
_FAR_BELOW = 16
# Cubic resizing takes fractions a little past 0 and 1.
_MOST_FRACTION = 2
_IN_STORED_UNITS = "and a threshold is in stored units"


def check_unit(side: str, threshold: float, values: NDArray[Any], kept: Any, top: float) -> None:
    """Raise if the threshold would cut a file's `values` elsewhere once it is put in their unit.

    `kept` is True, or bools of the same shape that say which values count. `top` is the greatest of those.
    """
    is_whole = values.dtype.kind != "f"
    if values.dtype.itemsize == 1 and threshold >= 255 and top > 0:
        cause = f"has values of 8 bits, so nothing in it can lie above the threshold {threshold:g}"
        raise InputError(cause, _remedies(side, "8 bits", min(int(threshold) // 257, 254)))
    is_fraction = threshold < 1
    white = 255 if top <= 255 else 65535
    # Probabilities may be cut anywhere, and the best cut for a rare class is often very low.
    too_low = top > (1 if is_whole and is_fraction else max(_FAR_BELOW * threshold, _MOST_FRACTION))
    has_smaller_unit = 0 < threshold <= 255 and (is_fraction or white > 255)
    if not (has_smaller_unit and too_low) or values.min(initial=0, where=kept) < 0:
        return
    rescaled = int(threshold * white) if is_fraction else int(threshold) * 257 + 128
    # A mask that holds only 0 and white is cut alike in every unit.
    if np.any((values > threshold) & (values <= rescaled), where=kept):
        unit = "a fraction" if is_fraction else "one for 8 bits"
        cause = f"holds values up to {top:g}, but the threshold {threshold:g} is {unit}, {_IN_STORED_UNITS}"
        raise InputError(cause, _remedies(side, f"{white.bit_length()} bits", rescaled))


def check_levels(side: str, threshold: float, levels: int) -> None:
    """Raise if a file that is read by the indices of its palette has none that high."""
    if 1 < levels <= threshold + 1:
        last = levels - 1
        cause = f"can store only the indices 0 to {last}, so none lies above the threshold {threshold:g}"
        raise InputError(cause, [Remedy("if all but index 0 are the foreground", {THRESHOLDS[side]: 0})])


class Unit(NamedTuple):
    """What a file seems to hold, and the threshold for that."""

    name: str  # For a message, such as "8 bits".
    threshold: float  # The user's, put in this unit.


def smaller_unit(threshold: float, values: NDArray[Any], kept: Any, top: float) -> Unit | None:
    """The unit of a file that lies far below the threshold. It may be in the right one, and just faint.

    The arguments are those of `check_unit`.
    """
    if not (threshold >= 1 and 0 < top <= min(threshold, 255)):
        return None
    is_whole = values.dtype.kind != "f"
    if is_whole and top > 1 and threshold <= _FAR_BELOW * 255:
        return None
    lowest = values.min(initial=0, where=kept)
    if lowest < -1:
        return Unit("logits", 0) if threshold >= 127 and not is_whole else None
    if (top <= 1 and lowest >= 0) or (
        top <= _MOST_FRACTION and not is_whole and threshold > _FAR_BELOW * top
    ):
        scale = 100 if threshold <= 100 else 255 if threshold <= 255 else 65535
        return Unit("values of 0 to 1", 0 if is_whole or threshold == 1 else round(threshold / scale, 2))
    return Unit("8 bits", min(int(threshold) // 257, 254)) if threshold > _FAR_BELOW * 255 else None


def too_high_error(side: str, threshold: float, top: float, unit: Unit) -> InputError:
    """The error for a file that has a `smaller_unit`, and cannot be just faint."""
    cause = f"holds nothing above {max(top, 1):.4g}, but the threshold is {threshold:g}, {_IN_STORED_UNITS}"
    return InputError(cause, _remedies(side, *unit))


def _remedies(side: str, unit: str, threshold: float) -> list[Remedy]:
    return [
        Remedy(f"if all files of the side have {unit}", {THRESHOLDS[side]: threshold}),
        Remedy("if only some have, save them all alike"),
        Remedy("if the threshold is meant as it is", {f"{side}_ids": "index"}),
    ]
