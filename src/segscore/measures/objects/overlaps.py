"""The sparse table of each sample's true by predicted objects. Importing this module loads Numba."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import CROWD
from segscore.backends.sample import Batch
from segscore.measures.objects.components import Components, shared_pixels
from segscore.measures.objects.tally import Tally, from_bits, tally_pixels
from segscore.support.threads import get_num_threads, run_on_pool

Integers: TypeAlias = NDArray[np.int64]
# Tables of objects begin with room for at most so many, and a second thread is worth waking for this many
# cells (bench/test_objects.py).
_MOST_EXPECTED, _CELLS_PER_THREAD = 1 << 16, 20_000


class Cells(NamedTuple):
    """A batch's pixels by both sides' ids and codes, and by sample. Several rows may have the same five."""

    truth_ids: Integers
    pred_ids: Integers
    truth_codes: Integers
    pred_codes: Integers
    samples: Integers
    pixels: Integers

    def where(self, kept: NDArray[np.bool_]) -> Cells:
        return self if kept.all() else Cells(*(column[kept] for column in self))


class Side(NamedTuple):
    """The objects of one side, in the order of their first pixels."""

    codes: Integers  # Each one's class; or for components, its region.
    ids: Integers
    samples: Integers
    sizes: Integers

    def places(self, place_of: Integers, regions: int) -> Integers:
        """Each object's place among the samples by regions, or -1. `place_of` is of `places_of_codes`."""
        places = place_of[self.codes]
        return np.where(places < 0, -1, self.samples * regions + places)


class Overlaps(NamedTuple):
    """Both sides' objects, and each pair of them that shares any pixels."""

    truth: Side
    pred: Side
    rows: Integers  # The number of each pair's true object.
    columns: Integers  # That of its predicted one.
    pixels: Integers


def cells_of(batch: Batch, truth_ids: NDArray[Any] | None, pred_ids: NDArray[Any] | None) -> Cells:
    """A batch's cells. The ids are as `Batch.walked` gives them, and of any dtype; None stands for 0."""
    ids = truth_ids, pred_ids
    if (rows := tally_pixels(batch, ids)) is None:  # Each pixel is a cell.
        codes: Any = np.empty((2, batch.pixels), batch.dtype)
        batch.reader()(0, *codes)
        values = [np.zeros(batch.pixels, np.uint8) if each is None else each for each in ids]
        pixels = np.broadcast_to(np.int64(1), batch.pixels)
        samples = np.broadcast_to(np.arange(len(batch))[:, None], (len(batch), batch.sample_pixels)).reshape(
            -1
        )
    else:
        codes = rows[:, 2] >> 16 & 0xFFFF, rows[:, 2] & 0xFFFF
        if batch.stored:
            codes = [side.codes[labels] for side, labels in zip(batch.stored, codes, strict=True)]
        samples, pixels = rows[:, 2] >> 32, rows[:, 3]
        values = [
            bits if each is None else from_bits(bits, each.dtype)
            for bits, each in zip(rows.T, ids, strict=False)
        ]
    first, second = map(_whole, ("truth", "prediction"), values)
    if batch.instances.crowds:
        first = np.where(batch.instances.crowds(first), CROWD, first)
    return Cells(first, second, codes[0], codes[1], samples, pixels)


def _whole(noun: str, ids: NDArray[Any]) -> Integers:
    if ids.dtype.kind == "f":
        is_whole = (ids == np.floor(ids)) & (abs(ids.astype(float)) < 2**62)
        if (odd := ids[~is_whole]).size:
            raise ValueError(f"the ids of objects are whole numbers, but the {noun} holds {odd[0]!s}")
    return ids.astype(np.int64, copy=False)


def overlaps_of_cells(cells: Cells) -> Overlaps:
    """The overlaps of objects that are each a sample's code and id, even if that is no class or id 0."""
    found: dict[int, tuple[Side, Integers]] = {}
    count, pending = len(cells.pixels), iter((0, 1))

    def work() -> None:
        for side in pending:
            objects = Tally(min(count, _MOST_EXPECTED))
            numbers = objects.add(cells[2 + side], cells[side], cells.samples, cells.pixels)
            found[side] = Side(*objects.rows.T.copy()), numbers

    run_on_pool(work, min(2, get_num_threads(), 1 + count // _CELLS_PER_THREAD))
    (truth, rows), (pred, columns) = found[0], found[1]
    if count > _MOST_EXPECTED and cells.pixels.max() == 1:  # Noise, for which a sort beats a hash table.
        rows <<= 32  # In place, since there is an entry for each pixel.
        rows |= columns
        pairs, pixels = np.unique(rows, return_counts=True)
        return Overlaps(truth, pred, pairs >> 32, pairs & 0xFFFFFFFF, pixels)
    table = Tally(count)
    table.add(rows, columns, 0, cells.pixels)
    return Overlaps(truth, pred, *table.rows.T[[0, 1, 3]])


def overlaps_of_components(truth: Components, pred: Components) -> Overlaps:
    """The overlaps of two sides' components. Only those of the same region make pairs."""
    pairs, (rows, columns, lengths) = Tally(len(truth.sizes) + len(pred.sizes)), shared_pixels(truth, pred)
    pairs.add(rows, columns, 0, lengths)
    true_objects, pred_objects = (
        Side(each.regions, np.arange(1, len(each.sizes) + 1), each.samples, each.sizes)
        for each in (truth, pred)
    )
    return Overlaps(true_objects, pred_objects, *pairs.rows.T[[0, 1, 3]])
