"""Matching true and predicted objects one to one, and telling how the others failed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.storage.columns import ColumnKind

if TYPE_CHECKING:
    from segscore.measures.objects.overlaps import Integers, Side

# A piece of a split or merged object has at least this share of the whole, so that specks are none.
_PIECE = 0.1


class Matches(NamedTuple):
    """What became of the objects of some regions that do not overlap."""

    truth: Side
    pred: Side
    # Each object's place among the samples by regions, or -1 if it counts for none.
    true_places: Integers
    pred_places: Integers
    # The pairs whose objects are of the same region, and for each its IoU.
    rows: Integers
    columns: Integers
    pixels: Integers
    iou: NDArray[np.float64]
    # For each threshold, the places among those of the pairs that match.
    matched: Sequence[Integers]

    def pieces(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which true objects are split, and which are merged with another.

        An object is split if it holds most of each of several predicted ones. It is merged if a predicted one
        holds most of it, and most of another.
        """
        near = np.flatnonzero(self.iou > _PIECE / 2)  # No other pair is a piece.
        rows, columns, pixels = self.rows[near], self.columns[near], self.pixels[near]
        true_size, pred_size, count = self.truth.sizes[rows], self.pred.sizes[columns], len(self.true_places)
        in_truth = (2 * pixels > pred_size) & (pixels >= _PIECE * true_size)
        in_pred = (2 * pixels > true_size) & (pixels >= _PIECE * pred_size)
        merging = np.bincount(columns[in_pred], minlength=len(self.pred_places)) > 1
        merged = np.bincount(rows[in_pred & merging[columns]], minlength=count) > 0
        return np.bincount(rows[in_truth], minlength=count) > 1, merged


def count_columns(thresholds: Sequence[float]) -> dict[str, ColumnKind]:
    """The columns that `counted` fills. `scoring.object_formulas` reads them."""
    at_each = [f"{name}@{threshold}" for threshold in thresholds for name in ("matches", "matched_iou")]
    names = "true_objects", "pred_objects", "split_objects", "merged_objects", *at_each
    return dict.fromkeys(names, "total")


def counted(passes: Sequence[Matches], places: int) -> NDArray[np.float64]:
    """The `count_columns` by place."""
    sums = np.zeros((4 + 2 * len(passes[0].matched), places + 1))
    for found in passes:
        true, (split, merged) = found.true_places + 1, found.pieces()
        lists = [(each, None) for each in (true, found.pred_places + 1, true[split], true[merged])]
        for matched in found.matched:
            own = true[found.rows[matched]]
            lists += [(own, None), (own, found.iou[matched])]  # type: ignore[list-item]
        sums += [np.bincount(own, amounts, places + 1) for own, amounts in lists]
    return sums[:, 1:]


def one_to_one(rows: Integers, columns: Integers, iou: NDArray[np.float64], threshold: float) -> Integers:
    """The most pairs of at least this IoU that share no object, with the largest sum: their places."""
    near = np.flatnonzero(iou >= threshold)
    if threshold > 0.5 or not near.size:
        return near
    rows, columns = rows[near], columns[near]
    contested = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
    if not contested.any():
        return near
    rivals = near[contested]
    return np.append(near[~contested], rivals[_assigned(rows[contested], columns[contested], iou[rivals])])


def _assigned(rows: Integers, columns: Integers, iou: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of some pairs an optimal assignment takes.

    Each row may go to a spare column of its own instead, at a cost that no IoUs can make up for.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (rows, columns))
    each_row = np.arange(rows.max() + 1)
    costs = np.append(2 - iou, np.full(len(each_row), len(each_row) + 3))
    places = np.array([np.append(rows, each_row), np.append(columns, columns.max() + 1 + each_row)], np.int32)
    graph = csr_array((costs, tuple(places)))
    chosen_rows, chosen_columns = min_weight_full_bipartite_matching(graph)
    return np.asarray(chosen_columns[np.argsort(chosen_rows)][rows] == columns)
