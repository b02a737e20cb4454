"""`--binary`: two classes, where each side holds 0 and one positive value, whichever that is.

A side's foreground is the first value above 0 that is met at a scored pixel. Any other is then a stray.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import THRESHOLDS, are_no_scores, holds, looks_void
from segscore.files.decoding import errors
from segscore.files.objects.choices import as_instances
from segscore.files.options import FileOptions
from segscore.labels.scheme import Labels
from segscore.support.errors import InputError, Remedy

# The search goes through this many pixels at a time, and stops at the first foreground.
_AT_A_TIME = 1 << 16


class Foreground(NamedTuple):
    """The value that is class 1 on one side, and the first file that held it."""

    value: int
    path: str


def find_foreground(
    values: NDArray[Any], void: Collection[int], truth: NDArray[Any], true_void: Collection[int], kept: Any
) -> int | None:
    """The first whole value above 0, and not in `void`, at a pixel that is `kept` and scored."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for own, true, inside in np.nditer([values, truth, kept], flags, buffersize=_AT_A_TIME):
        if not own.max() <= 0:
            found = own[(own > 0) & inside & ~np.isin(own, list(void)) & ~np.isin(true, list(true_void))]
            if found.size:
                value = found[0].item()
                return int(value) if value < 2**63 and value == int(value) else None
    return None


def binary_labels(labels: Labels, foreground: Foreground | None) -> Labels:
    """The scheme for a side that has this foreground, or has shown none yet."""
    classes = {0: 0, foreground.value: 1} if foreground else {0: 0}
    return labels.replace(truth_map=classes, pred_map=classes)


def same_foreground(
    side: str, options: FileOptions, first: Foreground | None, second: Foreground | None
) -> Foreground | None:
    """The foreground that two workers found. Raises if they differ."""
    if first and second and first.value != second.value:
        raise not_binary(side, options, second.path, [second.value], first)
    return first or second


def not_binary(
    side: str, options: FileOptions, path: str, values: Sequence[float], known: Foreground | None
) -> InputError:
    """The error for a file that holds other `values` than 0 and the `known` foreground."""
    found = sorted([*values, known.value] if known else values)
    if known and known.path != path:
        cause = f"{holds(values)} (and {known.path} holds {known.value})"
    else:
        cause = holds(found)
    cause += ", but a binary side holds 0 and one positive value, the same in all its files"
    if any(isinstance(value, float) for value in values):
        return errors.about(side, path, InputError(cause, errors.for_fractions(side, options, found)))
    void = [value for value in found if looks_void(options.labels, value)]
    remedies = []
    if len(found) - len(void) <= 1 and void:
        remedies.append(errors.as_void(options.labels, void))
    may_be_ids = len(found) - len(void) > 1 and are_no_scores(side, found)
    if may_be_ids and side == "truth":
        remedies.append(as_instances("binary"))
    if len(found) > 2 and found[-1] > 127 and not may_be_ids:
        remedies.append(Remedy("if it holds scores", {THRESHOLDS[side]: 127 if found[-1] < 256 else 32767}))
    if len(found) <= 8 or found[-1] <= 127 or may_be_ids:
        remedies.append(Remedy("if every value above 0 is the foreground", {THRESHOLDS[side]: 0}))
    if known and known.path != path and known.value in void:  # A whole file had no other foreground.
        remedies.reverse()
    return errors.about(side, path, InputError(cause, remedies))
