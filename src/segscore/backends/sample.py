"""Samples as a measure or a picture sees them: their counts, spacings, and pixels as class indices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.engine import Read
from segscore.backends.inputs.instances import Instances
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.plan import Plan, ResizedAxis
from segscore.backends.inputs.spacing import Spacing
from segscore.backends.inputs.views import View, as_numpy
from segscore.labels.scheme import SIDES
from segscore.support.arrays import AnyArray, namespace


class SampleCounts(NamedTuple):
    """The counts of a sample by name. The last axis is the classes, or for `group_hits` the groups."""

    # The pixels that have the class in both inputs, in the truth, and in the prediction.
    hits: AnyArray
    truth: AnyArray
    pred: AnyArray
    # The pixels whose true and predicted class both lie in the group. Channels have no groups, and keep here
    # each one's scored pixels, since each may ignore others.
    group_hits: AnyArray

    @classmethod
    def split(cls, rows: AnyArray, classes: int) -> SampleCounts:
        """Views of the rows that the kernels write, which hold the four fields end to end."""
        n = classes
        return cls(rows[..., :n], rows[..., n : 2 * n], rows[..., 2 * n : 3 * n], rows[..., 3 * n :])

    @classmethod
    def of_channels(cls, table: AnyArray) -> SampleCounts:
        """From a table of channels, whose layers have four rows and columns each."""
        xp = namespace(table)
        layers = xp.reshape(table, (-1, 4, 4))[:, :2, :3]
        true, predicted = xp.sum(layers[:, 1, :], axis=1), xp.sum(layers[:, :, 1], axis=1)
        return cls(layers[:, 1, 1], true, predicted, xp.sum(layers, axis=(1, 2)))

    def joined(self) -> AnyArray:
        """The reverse of `split`."""
        return namespace(self.hits).concat(list(self), axis=-1)


class StoredBytes(NamedTuple):
    """One side of a batch, whose class indices are `codes[values]`."""

    values: NDArray[np.uint8]  # Flat, in the reader's order.
    codes: NDArray[np.int64]


class Batch:
    """Consecutive samples of an update, which have one shape. In files, a window may stand for a sample.

    Its pixels are made only when they are asked for, since plain counting never holds them. They are class
    indices, or `ignored` for no class. Where the truth is ignored, the prediction may also be `ignored + 1`,
    for a value that is no class. Axis 0 of `counts` and of `instances` is the samples.
    """

    def __init__(
        self,
        plan: Plan,
        readers: Callable[[], Read],
        rows: NDArray[Any],
        spacings: Sequence[Spacing],
        instances: Instances,
        stored: Sequence[StoredBytes] = (),
        first: int = 0,
    ) -> None:
        self.spacings, self.instances = spacings, instances
        # The truth and the prediction, if both lie in memory as the bytes that a reader would look up.
        self.stored = stored
        self.ignored, self.dtype = plan.lookup.ignored, plan.lookup.index_dtype
        self.shape, self.sample_pixels = plan.given_shape[1:], plan.sample_pixels  # Of each sample.
        self.pixels = len(rows) * plan.sample_pixels
        # A sample's axes as they lie in memory, outermost first.
        self.order = [axis - 1 for axis in plan.order if axis]
        self._plan, self._readers, self._rows, self._first = plan, readers, rows, first

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Sample]:
        return (self._part(Sample, place, place + 1) for place in range(len(self)))

    def parts(self, most: int) -> list[Batch]:
        """The same samples in batches of at most so many."""
        if len(self) <= most:
            return [self]
        return [self._part(Batch, start, start + most) for start in range(0, len(self), most)]

    @property
    def counts(self) -> SampleCounts:
        return SampleCounts.split(self._rows, self._plan.lookup.classes)

    def reader(self) -> Read:
        """One thread's way to read any stretch of the pixels: sample by sample, in the order of memory."""
        read, first = self._readers(), self._first * self.sample_pixels
        return (lambda start, truth, pred: read(first + start, truth, pred)) if first else read

    def walked(self, ids: NDArray[Any] | None) -> NDArray[Any] | None:
        """An array of samples as a dense, flat one in the reader's order, which mostly it is already."""
        if ids is None:
            return None
        flipped = np.flip(ids, self._plan.flipped) if self._plan.flipped else ids
        return flipped.transpose(0, *(axis + 1 for axis in self.order)).ravel()

    def _part(self, kind: type[Part], start: int, stop: int) -> Part:
        some = slice(start, stop)
        instances = self.instances.mapped(lambda _, ids: ids[some])
        rows, spacings = self._rows[some], self.spacings[some]
        pixels = slice(start * self.sample_pixels, stop * self.sample_pixels)
        stored = [StoredBytes(values[pixels], codes) for values, codes in self.stored]
        return kind(self._plan, self._readers, rows, spacings, instances, stored, self._first + start)


class Sample(Batch):
    """A batch of one image or volume."""

    @property
    def spacing(self) -> Spacing:
        return self.spacings[0]

    def as_given(self, walked: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `walked`, as an array of `shape`."""
        in_memory = walked.reshape([self.shape[axis] for axis in self.order])
        flipped = tuple(axis - 1 for axis in self._plan.flipped if axis)
        return np.asarray(np.flip(in_memory.transpose(np.argsort(self.order).astype(int)), flipped))

    @cached_property
    def maps(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The class indices of the truth and of the prediction, both of `shape`."""
        truth, pred = np.empty((2, self.pixels), self.dtype)
        if self.pixels:
            self.reader()(0, truth, pred)
        return self.as_given(truth), self.as_given(pred)

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which pixels are scored: their truth is not ignored, and their weight is not 0."""
        return np.asarray(self.maps[0] != self.ignored)


Part = TypeVar("Part", bound=Batch)


def batch_of(
    table: CountTable,
    plan: Plan,
    views: list[View],
    rows: AnyArray,
    spacings: Sequence[Spacing],
    instances: Instances | None = None,
) -> Batch:
    """The samples of an update that a table has counted. `rows` are its counts per sample."""
    ids = instances.on_host(plan.given_shape) if instances else Instances()
    stored = []
    are_bytes = plan.truth.itemsize == plan.pred.itemsize == 1 and plan.has_dense_labels
    if instances and are_bytes and views[0].device == "cpu":  # Only the measures of ids read those.
        for given, side, name in zip(views, plan.operands, SIDES, strict=True):
            flat = given._replace(address=given.address + side.offset, layout=("uint8", (plan.pixels,), (1,)))
            stored.append(StoredBytes(as_numpy(flat), _byte_codes(plan.lookup, name, side.dtype)))
    return Batch(plan, table.readers(plan, views), table.to_host(rows), spacings, ids, stored)


@lru_cache(maxsize=256)
def _byte_codes(lookup: Lookup, side: str, dtype: str) -> NDArray[np.int64]:
    return np.array(getattr(lookup, side).byte_codes(dtype), np.int64)


def nearest_resized(image: NDArray[Any], shape: Sequence[int], mode: str) -> NDArray[Any]:
    """A NumPy array with its axes scaled to those of `shape`, as an update would scale them."""
    from segscore.backends.cpu.sources.resize import nearest_indices

    for axis, (stored, wanted) in enumerate(zip(image.shape, shape, strict=True)):
        if stored != wanted:
            resized = ResizedAxis(stored, 1, float(np.float32(stored) / np.float32(wanted)))
            image = image.take(nearest_indices(mode, resized, wanted), axis)
    return image
