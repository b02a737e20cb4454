"""The distinct values of one image, whatever its type, with some pixels that hold each."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import whole_numbers
from segscore.files.formats.image import StoredImage, rounded
from segscore.support.rounding import ceil_div

# Some pixels of an image, as an array of indices for each axis.
Places: TypeAlias = tuple[NDArray[np.intp], ...]

# An image with more values than this among `_PROBED` pixels holds no classes, and is not counted in full.
_MOST_PROBED_VALUES, _PROBED = 1024, 4096
_LEVELS_KEPT = 64
_RUNS_KEPT = 2048
_AT_A_TIME = 1 << 22


class Tally(NamedTuple):
    """What one image holds. A value is a number, a colour as (R, G, B), "nan", or None where it is masked."""

    pixels: Counter[Any]  # By value.
    is_complete: bool  # If not, they are estimated from some pixels, with the least and the greatest value.
    each_value: Places  # A pixel for each value.
    runs: Places  # The middles of runs from all over the image. Small objects have more of them than pixels.


def tally(image: StoredImage) -> Tally:
    """Count the pixels run by run, in the order of memory."""
    shape = image.shape or (1,)
    values = image.values.reshape(*shape, *image.values.shape[len(image.shape) :])
    order = np.argsort([-abs(stride) for stride in values.strides[: len(shape)]], kind="stable").tolist()
    channels = values.shape[-1] if image.colors else 1
    in_memory_order = values.transpose(*order, *range(len(shape), values.ndim))
    flat = np.ascontiguousarray(in_memory_order).reshape(-1, channels)
    valid = None if image.valid is None else image.valid.reshape(shape).transpose(order).ravel()

    def places(positions: Any) -> Places:
        index = np.unravel_index(np.asarray(positions, np.intp), [shape[axis] for axis in order])
        return tuple(index[order.index(axis)] for axis in range(len(shape)))

    pixels: Counter[Any] = Counter()
    seen_at: dict[Any, int] = {}
    middles = [np.empty(0, np.intp)]
    is_complete = not _is_continuous(flat, image.tolerance)
    for first in range(0, len(flat), _AT_A_TIME) if is_complete else [0]:
        if is_complete:
            part = slice(first, first + _AT_A_TIME)
            starts, lengths = _runs(flat[part], None if valid is None else valid[part])
            inside = first + starts + lengths // 2
        else:
            inside = _some_levels(flat)
            lengths = np.full(len(inside), len(flat) // len(inside))
        middles.append(inside[:: len(inside) * ceil_div(len(flat), _AT_A_TIME) // _RUNS_KEPT + 1])
        if valid is not None and not (kept := valid[inside]).all():
            pixels[None] += int(lengths[~kept].sum())
            seen_at[None] = int(inside[kept.argmin()])
            inside, lengths = inside[kept], lengths[kept]
        for value, count, run in _distinct(_numbers(flat[inside], image.tolerance), lengths):
            value = (value >> 32, value >> 16 & 0xFFFF, value & 0xFFFF) if image.colors else value
            pixels[value] += count
            seen_at[value] = int(inside[run])
    return Tally(pixels, is_complete, places([*seen_at.values()]), places(np.concatenate(middles)))


def _is_continuous(flat: NDArray[Any], tolerance: float) -> bool:
    """Whether (pixels, channels) look like scores or a photograph."""
    if flat.itemsize * flat.shape[1] == 1:
        return False
    some = np.unique(_numbers(flat[:: len(flat) // _PROBED + 1], tolerance))
    return len(some) > (_MOST_PROBED_VALUES if some.dtype.kind != "f" else 4 * _LEVELS_KEPT)


def _some_levels(flat: NDArray[Any]) -> NDArray[np.intp]:
    """Pixels from all over, and those with the least and the greatest value."""
    spread = np.linspace(0, len(flat) - 1, _LEVELS_KEPT).astype(np.intp)
    return np.array([*spread, flat[:, 0].argmin(), flat[:, 0].argmax()])


def _runs(flat: NDArray[Any], valid: NDArray[np.bool_] | None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The start and the length of each run of equal pixels, among (pixels, channels)."""
    channels = flat.shape[1]
    bits = flat.reshape(-1).view(f"u{flat.itemsize}")  # So that a NaN equals a NaN.
    changes = np.flatnonzero(bits[channels:] != bits[:-channels])
    if channels > 1:
        changes //= channels
        changes = changes[np.diff(changes, prepend=-1) > 0]
    if valid is not None:
        changes = np.union1d(changes, np.flatnonzero(valid[1:] != valid[:-1]))
    edges = np.concatenate([[0], changes + 1, [len(flat)]])
    return edges[:-1], np.diff(edges)


def _numbers(flat: NDArray[Any], tolerance: float) -> NDArray[Any]:
    """One number for each of (pixels, channels). A colour has 16 bits for each of R, G and B."""
    if flat.shape[1] > 1:
        with np.errstate(invalid="ignore"):
            red, green, blue = (flat[:, :3].astype(np.int64) & 0xFFFF).T
        return np.asarray(red << 32 | green << 16 | blue)
    numbers = rounded(flat[:, 0], tolerance)
    return numbers.view(np.uint8) if numbers.dtype == bool else numbers


def _distinct(numbers: NDArray[Any], weights: NDArray[np.intp]) -> list[tuple[Any, int, int]]:
    """Each distinct number, the sum of its weights, and a place at which it stands."""
    if numbers.dtype.kind == "u" and numbers.itemsize <= 2:  # No sorting is needed.
        found, which = np.arange(int(numbers.max(initial=0)) + 1), numbers
    else:
        found, which = np.unique(numbers, return_inverse=True)
    sums, place = np.bincount(which, weights, len(found)), np.zeros(len(found), np.intp)
    place[which] = np.arange(len(which))
    used = np.flatnonzero(sums)
    values = found[used].tolist()
    if found.dtype.kind == "f":
        values = ["nan" if value != value else value for value in whole_numbers(values)]
    return list(zip(values, sums[used].astype(np.int64).tolist(), place[used].tolist(), strict=True))


def has_data(image: StoredImage) -> NDArray[np.bool_]:
    """Where a file says nothing of a gap."""
    values = image.first_channel
    is_tagged = False if image.colors else values == image.nodata
    return np.asarray(
        (values == values) & ~np.asarray(is_tagged) & (True if image.valid is None else image.valid)
    )


def numbers_of(image: StoredImage) -> NDArray[Any]:
    """A number for each pixel, which is 0 where there is no data."""
    values = image.first_channel
    if image.colors:
        values = color_number(*(np.nan_to_num(image.values[..., k]).astype(np.int64) for k in range(3)))
    return np.where(has_data(image), values, 0)


def color_number(red: Any, green: Any, blue: Any) -> Any:
    """One number for a colour, or for each of many. A grey is its level."""
    return red | (green ^ red) << 16 | (blue ^ red) << 32


def looks_like_a_photograph(image: StoredImage) -> bool:
    """Whether many pixels are neither dark nor light, and differ from their neighbours."""
    flat = image.first_channel.ravel(order="K")
    first = np.linspace(0, max(len(flat) - 2, 0), min(_PROBED, max(len(flat) - 1, 0))).astype(np.intp)
    here, beside = flat[first].astype(float), flat[first + 1]
    if len(levels := np.unique(here[np.isfinite(here)])) <= _LEVELS_KEPT // 2:
        return False
    # A mask that was saved as a JPEG, or smoothed, has many levels too, but mostly near black and white.
    margin = (levels[-1] - levels[0]) / 32
    between = (here > levels[0] + margin) & (here < levels[-1] - margin)
    return bool(between.mean() > 0.05 and (here != beside)[between].mean() > 0.5)
