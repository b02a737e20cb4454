"""One sample as a measure or a picture sees it: its counts, its spacing, and its pixels as class indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.plan import Plan, Resize, ResizedAxis
from segscore.backends.inputs.spacing import Spacing
from segscore.backends.inputs.views import View
from segscore.support.arrays import AnyArray


class SampleCounts(NamedTuple):
    """The counts of a sample by name. The last axis is the classes, or for `group_hits` the groups."""

    # The pixels that have the class in both inputs, in the truth, and in the prediction.
    hits: AnyArray
    truth: AnyArray
    pred: AnyArray
    # The pixels whose true and predicted class both lie in the group.
    group_hits: AnyArray

    @classmethod
    def split(cls, rows: AnyArray, classes: int) -> SampleCounts:
        """Views of the rows that the kernels write, which hold the four fields end to end."""
        n = classes
        return cls(rows[..., :n], rows[..., n : 2 * n], rows[..., 2 * n : 3 * n], rows[..., 3 * n :])


class Sample(NamedTuple):
    """One image or volume of an update; or one window of it, for a measure whose columns are all sums.

    Its pixels are made only when they are asked for, since plain counting never holds them.
    """

    counts: SampleCounts
    spacing: Spacing
    # Its place along axis 0 of what `batch` returns: the class indices of both sides of the whole update.
    place: int
    batch: Callable[[], tuple[NDArray[Any], NDArray[Any]]]

    @property
    def truth(self) -> NDArray[Any]:
        """The true class of each pixel, or the number of classes where the pixel is not scored."""
        return np.asarray(self.batch()[0][self.place])

    @property
    def pred(self) -> NDArray[Any]:
        """The predicted class of each pixel, or the number of classes where there is none or no score."""
        return np.asarray(self.batch()[1][self.place])

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which pixels are scored: their truth is not ignored, and their weight is not 0."""
        return np.asarray(self.truth < len(self.counts.truth))


def samples_of(
    plan: Plan, views: Sequence[View], rows: NDArray[Any], spacings: Sequence[Spacing]
) -> list[Sample]:
    """The samples of an update that was counted, from its counts per sample on the host."""
    batch, classes = cache(partial(class_indices, plan, views)), plan.lookup.classes
    return [Sample(SampleCounts.split(row, classes), spacings[k], k, batch) for k, row in enumerate(rows)]


def class_indices(plan: Plan, views: Sequence[View]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The truth and the prediction of an update as class indices, in the shape of the truth's pixels."""
    if views[0].device != "cpu":
        raise ValueError(f"class indices are made on the CPU, but the inputs are on {views[0].device}")
    from segscore.backends.cpu.class_maps import class_maps  # Loads Numba.

    return class_maps(plan, views)


def nearest_resized(image: NDArray[Any], shape: Sequence[int], mode: str) -> NDArray[Any]:
    """A NumPy array with its last two axes scaled to those of `shape`, as an update would scale them."""
    from segscore.backends.cpu.sources.resize import nearest_indices

    for axis in (-2, -1):
        resized = ResizedAxis(
            image.shape[axis], 1, float(np.float32(image.shape[axis]) / np.float32(shape[axis]))
        )
        if resized.length != shape[axis]:
            image = image.take(
                nearest_indices(Resize(mode, False, resized, resized), resized, shape[axis]), axis
            )
    return image
