"""Checking that xarray inputs cover the same places, since pixels are paired by position."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.views import is_xarray
from segscore.support.errors import Code, InputError, Remedy

# How far apart two coordinates may be, in steps. The grids of files have the same tolerance.
_TOLERANCE = 0.01


def lined_up(truth: Any, pred: Any, weights: Any, options: UpdateOptions) -> UpdateOptions:
    """The options to count xarray inputs with, once their coordinates are seen to agree.

    Cells that have coordinates are resized by their centres, so "nearest" may become "nearest-exact".
    """
    inputs = {"truth": truth, options.pred_name: pred, "weights": weights}
    named = [(name, array) for name, array in inputs.items() if is_xarray(array)]
    for (_, first), (name, second) in itertools.combinations(named, 2):
        shared = [dim for dim in first.dims if dim in second.dims]
        if shared != [dim for dim in second.dims if dim in first.dims]:
            transposed = Code(f"{{}}.transpose({', '.join(map(repr, shared))}, ...)")
            raise InputError(
                f"the inputs have the dimensions {first.dims} and {second.dims}, in another order",
                [Remedy("to transpose it", {name: transposed} if len(shared) == second.ndim else {})],
            )
        for dim, other in _paired_dimensions(first, second):
            mine, theirs = _coordinates(first, dim), _coordinates(second, other)
            if min(len(mine), len(theirs)) < 2 or not (dim == other or _in_one_unit(mine, theirs)):
                continue
            if not _agree(mine, theirs, options):
                if options.resize and _name_one_extent(mine, theirs):
                    continue
                raise _disagreement(name, other, mine, theirs, options)
            if len(mine) != len(theirs) and options.resize == "nearest":
                options = options._replace(resize="nearest-exact")
    return options


def _paired_dimensions(first: Any, second: Any) -> list[tuple[Any, Any]]:
    """The dimensions that correspond: by name, or, as lat and y, by position among those with a place."""

    def unmatched(array: Any, other: Any) -> list[Any]:
        own = [dim for dim in array.dims[::-1] if dim not in other.dims]
        return [dim for dim in own if _is_place(_coordinates(array, dim))]

    by_position = zip(unmatched(first, second), unmatched(second, first), strict=False)
    return [*((dim, dim) for dim in first.dims if dim in second.dims), *by_position]


def _is_place(coordinates: NDArray[Any]) -> bool:
    """Whether coordinates are places, and not the numbers of bands, classes or pixels."""
    kind = coordinates.dtype.kind
    return len(coordinates) > 1 and (kind == "f" or (kind in "iu" and abs(np.diff(coordinates)).max() > 1))


def _in_one_unit(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether coordinates under other names can be compared, which is taken to be so if they overlap."""
    return bool(first.min() <= second.max() and second.min() <= first.max())


def _coordinates(array: Any, dim: Any) -> NDArray[Any]:
    return np.asarray(getattr(array, "indexes", {}).get(dim, ()))


def _agree(first: NDArray[Any], second: NDArray[Any], options: UpdateOptions) -> bool:
    """Whether two axes cover the same places. Other lengths with no resizing are left to `align`."""
    if not (first.dtype.kind in "iuf" and second.dtype.kind in "iuf"):
        return len(first) != len(second) or np.array_equal(first, second)
    first, second = first.astype(float), second.astype(float)
    slack = _TOLERANCE * np.abs(np.diff(first)).min()
    if options.input_size:  # The prediction covers more than the truth, from the same corner.
        return bool((first[-1] > first[0]) == (second[-1] > second[0]))
    if len(first) == len(second):
        return bool(np.allclose(first, second, rtol=0, atol=slack))
    mine, theirs = (_extent(each, options.align_corners) for each in (first, second))
    return not options.resize or bool(np.allclose(mine, theirs, rtol=0, atol=slack))


def _name_one_extent(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether coordinates that are no centres agree: as numbers of pixels, or as ranges with equal ends."""
    if len(first) == len(second):
        return False
    are_numbers = all(np.array_equal(each, np.arange(len(each))) for each in (first, second))
    return are_numbers or np.array_equal(first[[0, -1]], second[[0, -1]])


def _extent(centres: NDArray[Any], align_corners: bool) -> tuple[float, float]:
    """The two places that resizing takes to be the same in both inputs."""
    margin = 0 if align_corners else (centres[-1] - centres[0]) / (len(centres) - 1) / 2
    return centres[0] - margin, centres[-1] + margin


def _disagreement(
    name: str, dim: Any, first: NDArray[Any], second: NDArray[Any], options: UpdateOptions
) -> InputError:
    cause = (
        f"the inputs have different coordinates along {dim!r}, {first[0]} to {first[-1]} "
        f"against {second[0]} to {second[-1]}"
    )
    if _agree(first, second[::-1], options):
        flipped = Code(f"{{}}[{{{dim!r}: slice(None, None, -1)}}]")
        return InputError(cause, [Remedy("to flip it", {name: flipped})])
    by_position = Remedy("if only the coordinates are wrong", {name: Code("{}.data")})
    return InputError(cause, [Remedy("resample one input onto the coordinates of the other"), by_position])
