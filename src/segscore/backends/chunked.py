"""Dask arrays: each chunk is counted where it lives, and the results are merged in a tree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from segscore.backends.form import MATRIX
from segscore.backends.inputs import one_hot
from segscore.backends.inputs.instances import Instances, fitted
from segscore.backends.inputs.layers import line_up
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.inputs.shapes import Axes, resized_rank
from segscore.backends.inputs.views import lazy_array, numpy_values, view
from segscore.backends.zarr_stores import guard_stores
from segscore.support.arrays import AnyArray

Result = TypeVar("Result")

_FAN_IN = 8
# Dask's way to say that an axis is one chunk.
_WHOLE = (-1,)


class Chunks:
    """The inputs of one update as Dask arrays, cut alike along the chunks of the first that is lazy.

    `inputs` are the truth, the prediction and perhaps the weights. `shape` is that of their pixels.
    """

    def __init__(
        self, inputs: Sequence[Any], options: UpdateOptions, lookup: Lookup, whole_samples: bool
    ) -> None:
        import dask.array as da

        names = "truth", options.pred_name, "weights"
        self._arrays = arrays = [_as_dask(name, each, da) for name, each in zip(names, inputs, strict=False)]
        self._options, self._lookup = options, lookup
        options.check(lookup.classes)
        # With axis numbers in the place of strides, aligning tells which axis of each input is which.
        layouts = [("", each.shape, tuple(range(1, each.ndim + 1))) for each in arrays]
        lined = line_up(layouts[0], layouts[1], layouts[2] if len(arrays) > 2 else None, options, lookup)
        axes = [each for each in (lined.truth, lined.pred, lined.weights) if each is not None]
        leader = next(k for k, each in enumerate(inputs) if lazy_array(each) is not None)
        self.shape = axes[0].shape
        self._grid = [
            (tuple(filter(None, arrays[leader].chunks[number - 1])) if number else ()) or (length,)
            for number, length in zip(axes[leader].strides, self.shape, strict=True)
        ]
        if rank := resized_rank(axes[0].shape, axes[1].shape, options):
            self._grid[-rank:] = [_WHOLE] * rank  # An image or a volume is resized whole.
        if whole_samples:
            self._grid[1:] = [_WHOLE] * (len(self._grid) - 1)
        self._chunks = [_chunks(array, own, self._grid) for array, own in zip(arrays, axes, strict=True)]

    def reduce(
        self,
        count: Callable[..., Result],
        merge: Callable[[list[Result]], Result],
        instances: Instances | None,
    ) -> Result:
        """Merge `count(first sample, options, ids, *inputs)` of all chunks.

        Both functions run on the workers. With `instances`, chunks must hold whole samples, and `ids` is then
        their share of its arrays.
        """
        import dask.array as da
        from dask import delayed

        lazy = instances and instances.mapped(
            lambda name, ids: fitted(name, _as_dask(name, ids, da), self.shape)
        )

        results = []
        for place in np.ndindex(*map(len, self._grid)):
            first, options = 0, self._options._replace(is_window=True)
            if (options.samples or 0) > 1 and self._grid[0] != _WHOLE:
                first = sum(self._grid[0][: place[0]])
                options = options._replace(samples=self._grid[0][place[0]])
            inputs = [chunk_at(place) for chunk_at in self._chunks]
            own = slice(first, first + (options.samples or 0))
            ids = [each if each is None else each[own] for each in lazy[:3]] if lazy else []
            results.append(delayed(partial(count, first, options))(ids, *inputs))
        while len(results) > 1:
            results = [delayed(merge)(results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
        result: Result = results[0].compute()
        return result

    def one_hot_axis(self, matrix: AnyArray) -> int | None:
        """The axis along which the inputs are one-hot. They are read again only if `matrix` fits that."""
        truth, pred = self._arrays[:2]
        suspects = one_hot.suspect_axes(truth.shape, pred.shape, self._options, self._lookup.classes)
        if (
            self._lookup.form == MATRIX
            and suspects
            and one_hot.counts_look_one_hot(matrix.sum(1), matrix.sum(0))
        ):
            return one_hot.confirmed_axis(truth, pred, suspects, self._options.threshold)
        return None


def _as_dask(name: str, given: Any, da: Any) -> Any:
    array = lazy_array(given)
    if array is None:
        if (host := view(name, given)).device != "cpu":
            raise ValueError(f"{name} is on {host.device}, but chunked inputs are counted on the CPU")
        return da.from_array(numpy_values(host), chunks=-1, name=False)
    if not isinstance(array, da.Array):
        array = da.from_zarr(array)
    if np.isnan(array.size):
        raise ValueError(f"the chunks of {name} have unknown sizes; call compute_chunk_sizes() on it")
    return guard_stores(array)


def _chunks(array: Any, axes: Axes, grid: list[tuple[int, ...]]) -> Callable[[tuple[int, ...]], Any]:
    """A function from a place in the grid to the array's chunk there. Class axes are not split."""
    in_grid = {number - 1: k for k, number in enumerate(axes.strides) if number}
    sizes = [grid[in_grid[axis]] if axis in in_grid else _WHOLE for axis in range(array.ndim)]
    delayed = array.rechunk(tuple(-1 if each == _WHOLE else each for each in sizes)).to_delayed()
    return lambda place: delayed[tuple(place[in_grid[a]] if a in in_grid else 0 for a in range(array.ndim))]
