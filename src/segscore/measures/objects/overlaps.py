"""The sparse table of a sample's true by predicted objects. Importing this module loads Numba."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.instances import CROWD
from segscore.backends.sample import Sample
from segscore.measures.objects.components import Components, shared_pixels
from segscore.measures.objects.tally import Tally, tally_pixels

Integers: TypeAlias = NDArray[np.int64]


class Cells(NamedTuple):
    """A sample's pixels by both sides' ids and codes. The same four may occur in several rows."""

    truth_ids: Integers
    pred_ids: Integers
    truth_codes: Integers
    pred_codes: Integers
    pixels: Integers

    def where(self, kept: NDArray[np.bool_]) -> Cells:
        return self if kept.all() else Cells(*(column[kept] for column in self))


class Side(NamedTuple):
    """The objects of one side, in the order of their first pixels."""

    codes: Integers  # Each one's class; or for components, its region.
    ids: Integers
    sizes: Integers


class Overlaps(NamedTuple):
    """Both sides' objects, and each pair of them that shares any pixels."""

    truth: Side
    pred: Side
    rows: Integers  # The number of each pair's true object.
    columns: Integers  # That of its predicted one.
    pixels: Integers

    def within(self, true_kept: NDArray[np.bool_], pred_kept: NDArray[np.bool_]) -> Overlaps:
        """The table of some of the objects, which are numbered afresh."""
        pairs = true_kept[self.rows] & pred_kept[self.columns]
        return Overlaps(
            Side(*(column[true_kept] for column in self.truth)),
            Side(*(column[pred_kept] for column in self.pred)),
            (np.cumsum(true_kept) - 1)[self.rows[pairs]],
            (np.cumsum(pred_kept) - 1)[self.columns[pairs]],
            self.pixels[pairs],
        )


def cells_of(sample: Sample, truth_ids: NDArray[Any] | None, pred_ids: NDArray[Any] | None) -> Cells:
    """The ids are dense, in the order of memory, and of any dtype. A side without any has 0 for all."""
    first, second, codes, pixels = tally_pixels(sample, truth_ids, pred_ids).T
    first, second = _whole("truth", first, truth_ids), _whole("prediction", second, pred_ids)
    if sample.instances.crowds:
        first = np.where(sample.instances.crowds(first), CROWD, first)
    return Cells(first, second, codes >> 16, codes & 0xFFFF, pixels)


def _whole(noun: str, bits: Integers, ids: NDArray[Any] | None) -> Integers:
    """The ids that have these bits."""
    if ids is None:
        return bits
    values = bits.astype(f"u{ids.itemsize}").view(ids.dtype)
    if (
        ids.dtype.kind == "f"
        and (odd := values[~((values == np.floor(values)) & (abs(values.astype(float)) < 2**62))]).size
    ):
        raise ValueError(f"the ids of objects are whole numbers, but the {noun} holds {odd[0]:g}")
    return values.astype(np.int64)


def overlaps_of_cells(cells: Cells) -> Overlaps:
    """An object is a code and an id. So those of no class, and those of id 0, are objects here too."""
    truth, pred, pairs = Tally(), Tally(), Tally(len(cells.pixels))
    rows = truth.add(cells.truth_codes, cells.truth_ids, 0, cells.pixels)
    pairs.add(rows, pred.add(cells.pred_codes, cells.pred_ids, 0, cells.pixels), 0, cells.pixels)
    true_objects, pred_objects = (Side(*each.rows.T[[0, 1, 3]]) for each in (truth, pred))
    return Overlaps(true_objects, pred_objects, *pairs.rows.T[[0, 1, 3]])


def overlaps_of_components(truth: Components, pred: Components) -> Overlaps:
    """Only components of the same region make pairs."""
    pairs, (rows, columns, lengths) = Tally(len(truth.sizes) + len(pred.sizes)), shared_pixels(truth, pred)
    pairs.add(rows, columns, 0, lengths)
    true_objects, pred_objects = (
        Side(each.regions, np.arange(1, len(each.sizes) + 1), each.sizes) for each in (truth, pred)
    )
    return Overlaps(true_objects, pred_objects, *pairs.rows.T[[0, 1, 3]])
