"""One sample as a measure or a picture sees it: its counts, its spacing, and its pixels as class indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.count_table import CountTable
from segscore.backends.engine import Read
from segscore.backends.inputs.instances import Instances
from segscore.backends.inputs.plan import Plan, ResizedAxis
from segscore.backends.inputs.spacing import Spacing
from segscore.backends.inputs.views import View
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


class Sample:
    """One image or volume of an update; or one window of it, for a measure whose columns are all sums.

    Its pixels are made only when they are asked for, since plain counting never holds them. They are class
    indices, or `ignored` for no class. Where the truth is ignored, the prediction may also be `ignored + 1`,
    for a value that is no class.
    """

    def __init__(
        self,
        plan: Plan,
        readers: Callable[[], Read],
        place: int,
        row: NDArray[Any],
        spacing: Spacing,
        instances: Instances,
    ) -> None:
        self.counts, self.spacing = SampleCounts.split(row, plan.lookup.classes), spacing
        self.ignored, self.dtype = plan.lookup.ignored, plan.lookup.index_dtype
        self.shape, self.pixels, self.instances = plan.given_shape[1:], plan.sample_pixels, instances
        # Its axes as they lie in memory, outermost first, and those that run backwards there.
        self.order = [axis - 1 for axis in plan.order if axis]
        self._flipped = tuple(axis - 1 for axis in plan.flipped if axis)
        self._readers, self._first = readers, place * plan.sample_pixels

    def reader(self) -> Read:
        """One thread's way to read any stretch of the pixels, in the order of memory."""
        read = self._readers()
        return lambda start, truth, pred: read(self._first + start, truth, pred)

    def walked(self, ids: NDArray[Any] | None) -> NDArray[Any] | None:
        """An array of `shape` as a dense one in the order of memory, which mostly it is already."""
        if ids is None:
            return None
        return np.ascontiguousarray(np.flip(ids, self._flipped).transpose(self.order)).reshape(-1)

    def as_given(self, walked: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `walked`."""
        in_memory = walked.reshape([self.shape[axis] for axis in self.order])
        return np.asarray(np.flip(in_memory.transpose(np.argsort(self.order).astype(int)), self._flipped))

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


def samples_of(
    table: CountTable,
    plan: Plan,
    views: list[View],
    rows: AnyArray,
    spacings: Sequence[Spacing],
    instances: Instances | None = None,
) -> list[Sample]:
    """The samples of an update that a table has counted. `rows` are its counts per sample."""
    readers = table.readers(plan, views)
    batch = instances.on_host(plan.given_shape) if instances else Instances()

    def sample(place: int, row: NDArray[Any]) -> Sample:
        own = batch.mapped(lambda _, ids: ids[place, ...]) if instances else batch
        return Sample(plan, readers, place, row, spacings[place], own)

    return [sample(place, row) for place, row in enumerate(table.to_host(rows))]


def nearest_resized(image: NDArray[Any], shape: Sequence[int], mode: str) -> NDArray[Any]:
    """A NumPy array with its axes scaled to those of `shape`, as an update would scale them."""
    from segscore.backends.cpu.sources.resize import nearest_indices

    for axis, (stored, wanted) in enumerate(zip(image.shape, shape, strict=True)):
        if stored != wanted:
            resized = ResizedAxis(stored, 1, float(np.float32(stored) / np.float32(wanted)))
            image = image.take(nearest_indices(mode, resized, wanted), axis)
    return image
