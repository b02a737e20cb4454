"""Counting the bands of all classes in one pass, at a cost that does not depend on their width.

A pixel is *interior* if the square of 2 d + 1 around it holds one label. Otherwise it is in its class's band.
Importing this module loads Numba.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Batch
from segscore.measures.regions import places_of_codes
from segscore.measures.runs import PADDING, run_ends
from segscore.simd.jit import entry, helper
from segscore.simd.memory import at, lowest_bit, shifted, variable
from segscore.simd.vectors import fill, load, splat, store, where
from segscore.storage.columns import Region
from segscore.support.rounding import ceil_div, round_up
from segscore.support.threads import get_num_threads, run_on_pool

# The pixels in the strip of rows that a thread takes, apart from the d more rows on each side that it reads
# (bench/test_measures.py).
_FEWEST_PIXELS, _MOST_PIXELS = 1 << 18, 1 << 22


def band_counts(batch: Batch, height: int, width: int, d: int, regions: tuple[Region, ...]) -> NDArray[Any]:
    """The pixels in both bands, in the true band and in the predicted band: (3, samples, regions).

    A thread takes a strip of one large image, or several small ones whole.
    """
    codes, threads = batch.ignored + 2, get_num_threads()
    layers, places = _layers(regions, codes, batch.dtype)
    d = min(d, max(height, width))  # Wider bands are the same.
    share = min(max(ceil_div(batch.pixels, threads), _FEWEST_PIXELS), _MOST_PIXELS)
    step = max(ceil_div(share, max(width, 1)), 4 * d)
    groups = batch.pixels // _FEWEST_PIXELS  # Of small images. Each thread gets as many.
    together = ceil_div(len(batch), round_up(groups, threads) if groups > 1 else 1) if step >= height else 1
    strips = list(itertools.product(range(0, len(batch), together), range(0, height if width else 0, step)))
    pending, kernel, results = iter(strips), _kernel(batch.dtype), []

    def work() -> None:
        read, room = batch.reader(), together * min(step + 2 * d, height) * width + PADDING
        maps = np.empty((2 if layers == [None] else 4, room), batch.dtype)
        rows = np.empty((5, width + PADDING), np.int32)
        for sample, first in pending:
            images, stop = min(together, len(batch) - sample), min(first + step, height)
            top, bottom = max(first - d, 0), min(stop + d, height)
            read((sample * height + top) * width, *maps[:2, : images * (bottom - top) * width])
            counts = np.zeros((len(layers), images, 3, codes), np.int64)
            for table, own in zip(layers, counts, strict=True):
                relabel = 0 if table is None else table.ctypes.data
                sizes = images, bottom - top, width, first - top, stop - top, d, batch.ignored
                kernel(maps.ctypes.data, room, relabel, *sizes, rows.ctypes.data, own.ctypes.data)
            results.append((sample, counts[places[0], :, :, places[1]].T))

    run_on_pool(work, max(1, min(len(strips), threads)))
    total = np.zeros((3, len(batch), len(regions)), np.int64)
    for sample, counts in results:
        total[:, sample : sample + together] += counts
    return total


@lru_cache(maxsize=16)
def _layers(regions: tuple[Region, ...], codes: int, dtype: str) -> tuple[list[Any], NDArray[np.intp]]:
    """The passes that some regions take, and for each region its pass and its code there: (2, regions).

    The first pass, None, is for single classes. Each other is a table that relabels the classes of groups
    which do not overlap, each to its first class.
    """
    layers: list[Any] = [None]
    places = [(0, region.classes[0]) for region in regions]
    groups = {k: region for k, region in enumerate(regions) if len(region.classes) > 1}
    for table in places_of_codes(tuple(groups.values()), codes):
        layers.append(relabel := np.arange(codes, dtype=dtype))
        for place, (k, group) in enumerate(groups.items()):
            if table[group.classes[0]] == place:
                relabel[list(group.classes)] = group.classes[0]
                places[k] = len(layers) - 1, group.classes[0]
    return layers, np.array(places, np.intp).reshape(-1, 2).T


@cache
def _kernel(dtype: str) -> Callable[..., int]:
    """The kernel that adds rows `first` to `stop` of a strip to `counts`, for each of some `images`.

        for y in range(first, stop):
            for x in range(width):
                if truth[y, x] != ignored:
                    in_truth, in_pred = (not is_interior(side, y, x) for side in (truth, pred))
                    counts[0, truth[y, x]] += in_truth and in_pred and truth[y, x] == pred[y, x]
                    counts[1, truth[y, x]] += in_truth
                    counts[2, pred[y, x]] += in_pred

    Each column remembers the row since which its label has not changed. Where that is 2 d rows back, for more
    than 2 d columns on end, the middle of those is interior. The code `ignored + 1` stands for none.
    """
    index, size = getattr(np, dtype), np.dtype(dtype).itemsize

    def count_bands(
        maps: int, room: int, relabel: int, images: int, rows: int, width: int, first: int, stop: int,
        d: int, ignored: int, scratch: int, counts: int,
    ) -> int:  # fmt: skip
        if relabel:
            for side in range(2):
                given, copy = at(maps + side * room * size, index), at(maps + (2 + side) * room * size, index)
                _relabel(given, at(relabel, index), images * rows * width, copy, index)
            maps += 2 * room * size
        pitch, uniform = 4 * (width + PADDING), at(scratch, index)
        bands = at(scratch + pitch, index), at(scratch + 2 * pitch, index)
        for image in range(images):
            own_counts = at(counts + 24 * (ignored + 2) * image, np.int64)
            for y in range(max(first - d, 0), stop + d):
                for side in range(2):
                    labels = at(maps + (side * room + image * rows * width) * size, index)
                    since = at(scratch + (3 + side) * pitch, np.int32)
                    if y < rows:
                        _find_uniform(labels, y, width, d, ignored + 1, since, uniform)
                    if y - d >= first:
                        for x in range(0, width, 64):
                            store(bands[side], x, load(labels, (y - d) * width + x, 64))
                        if y < rows:
                            _erase_interior(uniform, width, d, ignored, bands[side], index)
                if y - d >= first:
                    _count_row(bands[0], bands[1], width, ignored, own_counts)
        return 0

    return entry(count_bands, dtype)


@helper
def _relabel(given: Any, table: Any, count: int, out: Any, dtype: Any) -> None:
    """`out[:count] = table[given[:count]]`, run by run."""
    start = variable(0)
    for i in range(0, count, 64):
        ends = run_ends(given, given, i, count - i)
        while ends:
            end = i + lowest_bit(ends) + 1
            ends &= ends - 1
            fill(out, start, end, splat(table[given[start]], dtype, 64))
            start = end


@helper
def _find_uniform(labels: Any, y: int, width: int, d: int, none: int, since: Any, uniform: Any) -> None:
    """`uniform` becomes row y's label where the 2 d rows above it have that too, and otherwise `none`."""
    row, above = shifted(labels, y * width), shifted(labels, max(y - 1, 0) * width)
    for x in range(0, width, 64):
        here = load(row, x, 64)
        changed = where(here == load(above, x, 64), load(since, x, 64), y) if y else splat(0, np.int32, 64)
        store(since, x, changed)
        store(uniform, x, where(changed <= y - 2 * d, here, none))


@helper
def _erase_interior(uniform: Any, width: int, d: int, ignored: int, band: Any, dtype: Any) -> None:
    """Write none into `band` for each run of a class in `uniform`, but for d pixels at each of its ends."""
    start = 0
    for x in range(0, width, 64):
        ends = run_ends(uniform, uniform, x, width - x)
        while ends:
            end = x + lowest_bit(ends) + 1
            ends &= ends - 1
            if end - start > 2 * d and uniform[start] < ignored:
                after = load(band, end - d, 64)
                fill(band, start + d, end - d, splat(ignored + 1, dtype, 64))
                store(band, end - d, after)
            start = end


@helper
def _count_row(true_band: Any, pred_band: Any, width: int, ignored: int, counts: Any) -> None:
    start, codes = 0, ignored + 2
    for x in range(0, width, 64):
        ends = run_ends(true_band, pred_band, x, width - x)
        while ends:
            end = x + lowest_bit(ends) + 1
            ends &= ends - 1
            truth, pred = np.int64(true_band[start]), np.int64(pred_band[start])
            length = (end - start) * (truth != ignored)
            counts[truth] += length * (truth == pred)
            counts[codes + truth] += length
            counts[2 * codes + pred] += length
            start = end
