"""Why a score is low: the confusions that cost the most, and the samples that are the most wrong."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Absent
from segscore.scoring import means
from segscore.scoring.catalogue import PER_CLASS
from segscore.scoring.counts import Counts, ratio
from segscore.scoring.results.sample_scores import SampleScores
from segscore.storage.sample_ids import shown_ids
from segscore.support.arrays import on_host

# A class weighs less in a sample where it has under this share of its usual size.
_SMALL = 0.1


def costliest_confusions(
    matrix: NDArray[Any], missed: NDArray[Any], absent: Absent, in_means: Collection[int], count: int
) -> list[tuple[int, int, float]]:
    """(truth, prediction, cost) of the cells off the diagonal, costliest first. The last column is no class.

    A cell's cost is how much mIoU would rise if its pixels were predicted right.
    """
    classes, table = len(matrix), np.column_stack([matrix, missed])
    truth, pred = np.nonzero(table * ~np.eye(classes, classes + 1, dtype=bool))
    pixels, own = table[truth, pred], Counts.of_matrix(matrix, missed)
    chosen = np.isin(range(classes + 1), list(in_means))

    def entering(places: Any, more_hits: Any = 0, more_pred: Any = 0) -> Any:
        hits, true, predicted = (np.append(each, 0)[places] for each in own[:3])
        counts = Counts(hits + more_hits, true, predicted + more_pred, own.scored)
        return means.under_policy(PER_CLASS["iou"], counts, absent, chosen[places])

    added, defined = means.sum_defined(entering(np.arange(classes)))
    before = ratio(added, defined)
    for old, new in (
        (entering(truth), entering(truth, pixels, pixels)),
        (entering(pred), entering(pred, 0, -pixels)),
    ):
        added = added + np.nan_to_num(new) - np.nan_to_num(old)
        defined = defined + (new == new) - (old == old)
    cost = np.nan_to_num(ratio(added, defined) - before)
    # A class that is only predicted costs all or nothing, however few its pixels. So a cell in its column
    # costs only what the true class would gain.
    only_predicted = np.append(own.truth == 0, False)[pred]
    own_gain = np.nan_to_num(entering(truth, pixels, pixels) - entering(truth)) / np.maximum(defined, 1)
    cost = np.where(only_predicted, own_gain, cost)
    order = np.lexsort((-pixels, -cost))[:count]
    return list(zip(truth[order].tolist(), pred[order].tolist(), cost[order].tolist(), strict=True))


class Shortfalls:
    """How wrong each class is in each sample, in a way that a few stray pixels cannot decide.

    A class's *weight* in a sample is 1, unless its pixels in either input are under a tenth of its mean size
    in the samples that hold it; then it is that much less. Its *shortfall* is the weight times 1 - IoU.
    """

    def __init__(self, scores: SampleScores) -> None:
        self._scores, self._ids = scores, shown_ids(scores.ids)
        self._in_means = np.isin(range(len(scores.names)), list(scores._members))
        pixels, self.holders = np.zeros((2, len(scores.names)))
        for truth in (on_host(counts.truth) for counts in scores._counts()):
            pixels, self.holders = pixels + truth.sum(axis=0), self.holders + np.count_nonzero(truth, axis=0)
        sizes = ratio(pixels, self.holders)
        # A class that no truth holds is taken to be as large as the others usually are.
        others = sorted(sizes[self.holders > 0].tolist()) or [1]
        self._small = _SMALL * np.where(self.holders > 0, sizes, others[len(others) // 2])

    def worst(self, count: int) -> list[tuple[str | int, float]]:
        """The samples with the lowest *weighted IoU*: the weighted mean over their classes in the means."""
        parts = [
            (shortfall @ self._in_means, weight @ self._in_means) for weight, shortfall, _ in self._blocks()
        ]
        shortfall, weight = map(np.concatenate, zip(*parts, strict=True))
        values = 1 - shortfall / np.maximum(weight, 1)
        ranked = np.argsort(np.where(weight > 0, values, np.inf), kind="stable")[:count]
        return [(self._ids[k], values[k].item()) for k in ranked if weight[k] > 0]

    def worst_of_each_class(self, count: int) -> list[list[tuple[str | int, float]]]:
        """For each class, the samples in which its shortfall is largest, with its plain IoU there."""
        _, shortfall, iou = map(np.concatenate, zip(*self._blocks(), strict=True))
        ranked = np.argsort(-shortfall, axis=0, kind="stable")[:count]
        return [
            [(self._ids[k], iou[k, index].item()) for k in places if shortfall[k, index] > 0]
            for index, places in enumerate(ranked.T)
        ]

    def worst_class(self, sample: str | int, background: int | None) -> int:
        """The class of a sample with the largest shortfall. It is the background only if no other has any."""
        place = self._ids.index(sample)
        for (_, shortfall, _), counts in zip(self._blocks(), self._scores._counts(), strict=True):
            if place < len(shortfall):
                own = shortfall[place] * self._in_means
                wrong = (counts.truth + counts.pred - 2 * counts.hits)[place]
                return max(
                    range(len(own)), key=lambda k: (own[k] > 0 and k != background, own[k], wrong[k], k)
                )
            place -= len(shortfall)
        raise KeyError(sample)

    def _blocks(self) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """Weights, shortfalls and IoUs, as samples by classes."""
        for counts in self._scores._counts():
            hits, union = on_host(counts.hits), on_host(counts.truth + counts.pred - counts.hits)
            size = np.maximum(union, self._small)
            yield union / size, (union - hits) / size, ratio(hits, union)
