"""Dask arrays: each chunk is counted where it lives, and the tables are added up in a tree."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.errors.overflow import LARGE_WEIGHT, check_total, whole_total
from segscore.backends.inputs import one_hot
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.shapes import Axes, align
from segscore.backends.inputs.views import as_numpy, from_bfloat16, lazy_array, view
from segscore.backends.zarr_stores import guard_stores
from segscore.support.arrays import AnyArray

_FAN_IN = 8


class Part(NamedTuple):
    """The table of some chunks, and the rows of the samples that they touch, by the first of each block."""

    table: AnyArray
    rows: dict[int, AnyArray]


class Chunked(NamedTuple):
    """The counts of a whole update, its pixels as `Record` takes them, and any axis that is one-hot."""

    table: AnyArray
    rows: AnyArray | None
    pixels: float
    one_hot_axis: int | None


def count_chunks(
    count: Callable[..., tuple[AnyArray, AnyArray | None]],
    inputs: list[Any],
    options: UpdateOptions,
    classes: int,
) -> Chunked:
    """The counts of inputs of which some are lazy. `count` does that for one chunk."""
    import dask
    import dask.array as da

    names = "truth", options.pred_name, "weights"
    given = [_as_dask(name, each, da) for name, each in zip(names, inputs, strict=False)]
    options.check(classes)
    # With axis numbers in the place of strides, aligning tells which axis of each input is which.
    layouts = [("", each.shape, tuple(range(1, each.ndim + 1))) for each in given]
    axes = align(layouts[0], layouts[1], layouts[2] if len(given) > 2 else None, options, classes)
    leader = next(k for k, each in enumerate(inputs) if lazy_array(each) is not None)
    grid = [
        (tuple(filter(None, given[leader].chunks[number - 1])) if number else ()) or (length,)
        for number, length in zip(_present(axes[leader]).strides, axes[0].shape, strict=True)
    ]
    if options.resize:
        grid[-2:] = [(-1,), (-1,)]  # An image is resized whole.
    blocks = [_blocks(array, _present(own), grid) for array, own in zip(given, axes, strict=False)]

    parts = []
    for index in np.ndindex(*map(len, grid)):
        first, own = 0, options
        if (options.samples or 0) > 1 and grid[0] != (-1,):
            first, own = sum(grid[0][: index[0]]), options._replace(samples=grid[0][index[0]])
        parts.append(
            dask.delayed(_count_part)(count, first, own._asdict(), *(block(index) for block in blocks))
        )
    while len(parts) > 1:
        parts = [dask.delayed(_add)(*parts[k : k + _FAN_IN]) for k in range(0, len(parts), _FAN_IN)]
    table, rows = parts[0].compute()
    matrix, axis = table[:-2, :-2], None
    suspects = one_hot.suspect_axes(given[0].shape, given[1].shape, options, classes)
    if suspects and one_hot.counts_look_one_hot(matrix.sum(1), matrix.sum(0)):
        axis = one_hot.confirmed_axis(given[0], given[1], suspects, options.threshold)
    joined = np.concatenate([rows[first] for first in sorted(rows)]) if rows else None
    return Chunked(table, joined, math.inf if len(given) > 2 else math.prod(axes[0].shape), axis)


def _as_dask(name: str, given: Any, da: Any) -> Any:
    array = lazy_array(given)
    if array is None:
        if (host := view(name, given)).device != "cpu":
            raise ValueError(f"{name} is on {host.device}, but chunked inputs are counted on the CPU")
        values = as_numpy(host)
        if host.layout[0] == "bfloat16":
            values = from_bfloat16(values)
        return da.from_array(values, chunks=-1, name=False)
    if not isinstance(array, da.Array):
        array = da.from_zarr(array)
    if np.isnan(array.size):
        raise ValueError(f"the chunks of {name} have unknown sizes; call compute_chunk_sizes() on it")
    return guard_stores(array)


def _present(axes: Axes | None) -> Axes:
    assert axes is not None
    return axes


def _blocks(array: Any, axes: Axes, grid: list[tuple[int, ...]]) -> Callable[[tuple[int, ...]], Any]:
    """A function from a place in the grid to the array's chunk there. Class axes are not split."""
    place = {number - 1: k for k, number in enumerate(axes.strides) if number}
    chunks = [grid[place[axis]] if axis in place else (-1,) for axis in range(array.ndim)]
    delayed = array.rechunk(tuple(-1 if each == (-1,) else each for each in chunks)).to_delayed()
    return lambda index: delayed[tuple(index[place[a]] if a in place else 0 for a in range(array.ndim))]


def _count_part(count: Callable[..., Any], first: int, options: dict[str, Any], *chunks: Any) -> Part:
    table, rows = count(UpdateOptions(**options), *chunks)
    if rows is None or not len(rows):
        return Part(table, {})
    return Part(table, {first: rows.astype(np.result_type(rows, np.int64))})  # Chunks add up past int32.


def _add(*parts: Part) -> Part:
    rows: dict[int, AnyArray] = {}
    for part in parts:
        for first, block in part.rows.items():
            rows[first] = rows.get(first, 0) + block
    if parts[0].table.dtype.kind == "i" and max(part.table.max() for part in parts) >= LARGE_WEIGHT:
        check_total(sum(whole_total(part.table[:-2]) for part in parts))
    return Part(sum(part.table for part in parts), rows)
