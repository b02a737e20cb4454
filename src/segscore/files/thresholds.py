"""Refusing a threshold that is in another unit than a file's values: fractions, 8 bits or 16 bits."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.strays import THRESHOLDS
from segscore.errors import InputError, Remedy

# Nobody cuts scores this many times below the greatest.
_FAR_BELOW = 16


def check_unit(side: str, threshold: float, values: NDArray[Any], kept: Any, top: float) -> None:
    """Raise if the threshold would cut elsewhere in the file's own unit. `top` is its greatest value."""
    is_whole = values.dtype.kind != "f"
    if values.dtype.itemsize == 1 and threshold >= 255 and top > 0:
        cause = f"has values of 8 bits, so nothing in it can lie above the threshold {threshold:g}"
        raise InputError(cause, _remedies(side, "8 bits", min(int(threshold) // 257, 254)))
    unit, scale = 1 if threshold < 1 else 255, 255 if top <= 255 else 65535
    too_low = top > (1 if is_whole and threshold < 1 else _FAR_BELOW * threshold)
    if not (0 < threshold <= 255 and scale > unit and too_low) or values.min(initial=0, where=kept) < 0:
        return
    rescaled = int(threshold * scale) if unit == 1 else int(threshold) * 257 + 128
    # A mask that holds only 0 and white is cut alike in every unit.
    if np.any((values > threshold) & (values <= rescaled), where=kept):
        raise InputError(
            f"holds values up to {top:g}, but the threshold {threshold:g} is "
            f"{'a fraction' if unit == 1 else 'one for 8 bits'}, and a threshold is in stored units",
            _remedies(side, f"{8 if scale == 255 else 16} bits", rescaled),
        )


def check_levels(side: str, threshold: float, levels: int) -> None:
    """Raise if a file that is read by the indices of its palette has none that high."""
    if 1 < levels <= threshold + 1:
        cause = (
            f"can store only the indices 0 to {levels - 1}, so none lies above the threshold {threshold:g}"
        )
        raise InputError(cause, [Remedy("if all but index 0 are the foreground", {THRESHOLDS[side]: 0})])


def holds_only_fractions(threshold: float, values: NDArray[Any], kept: Any, top: float) -> bool:
    """Whether a file lies in 0..1 and the threshold does not. Scores of 0..255 may just be faint."""
    return bool(threshold >= 1 and 0 < top <= 1 and values.min(initial=0, where=kept) >= 0)


def fractions_error(side: str, threshold: float, is_whole: bool) -> InputError:
    """For a file of which `holds_only_fractions` is true, and that cannot be just faint."""
    scale = 100 if threshold <= 100 else 255 if threshold <= 255 else 65535
    return InputError(
        f"holds nothing above 1, but the threshold is {threshold:g}, and a threshold is in stored units",
        _remedies(side, "values of 0 to 1", 0 if is_whole or threshold == 1 else round(threshold / scale, 2)),
    )


def _remedies(side: str, unit: str, threshold: float) -> list[Remedy]:
    return [
        Remedy(f"if all files of the side have {unit}", {THRESHOLDS[side]: threshold}),
        Remedy("if only some have, save them all alike"),
        Remedy("if the threshold is meant as it is", {f"{side}_ids": "index"}),
    ]
