"""Scores per sample, and the ways to average them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from array_api_compat import device

from segscore.labels.scheme import Absent, ClassRefs, check_absent
from segscore.scoring import formulas
from segscore.scoring.formulas import Counts
from segscore.scoring.scores import mean_classes, mean_groups, plain
from segscore.storage.provenance import DROP_REASONS, Coverage
from segscore.storage.sample_log import SampleId, SampleTable
from segscore.support.arrays import AnyArray, namespace
from segscore.support.errors import abridge

First: TypeAlias = Literal["classes", "samples"] | None


class SampleScores:
    """The scores of each sample. `iou`, `dice`, `precision`, `recall` and `support` are samples by classes.

    They are NaN where 0/0. The `absent` policy and `mean_over` apply to the means only.

    >>> from segscore import ConfusionMatrix
    >>> cm = ConfusionMatrix(2)
    >>> cm.update(truth=[[0, 0], [0, 1]], pred=[[0, 0], [1, 1]], ids=["easy", "hard"])
    >>> ps = cm.sample_scores()
    >>> ps.iou.tolist()
    [[1.0, nan], [0.0, 0.5]]
    >>> ps.mean("iou", first="classes"), ps.mean("iou", first="samples"), ps.worst(1)
    (0.625, 0.5, [('hard', 0.25)])
    """

    def __init__(
        self, table: SampleTable, absent: Absent, mean_over: ClassRefs | None, of_groups: bool = False
    ) -> None:
        labels = table.labels
        self.ids, self.absent = list(table.ids), check_absent(absent)
        self.names = tuple(labels.groups) if of_groups else labels.names
        self._table, self._of_groups = table, of_groups
        chosen = mean_groups(labels) if of_groups else mean_classes(labels, mean_over)
        self._chosen = formulas.selection(chosen, table.blocks[0][0, : len(self.names)])

    @cached_property
    def iou(self) -> AnyArray:
        return self._stacked(formulas.iou)

    @cached_property
    def dice(self) -> AnyArray:
        return self._stacked(formulas.dice)

    @cached_property
    def precision(self) -> AnyArray:
        return self._stacked(formulas.precision)

    @cached_property
    def recall(self) -> AnyArray:
        return self._stacked(formulas.recall)

    @cached_property
    def support(self) -> AnyArray:
        return self._stacked(lambda counts: counts.truth)

    @cached_property
    def groups(self) -> SampleScores:
        """The same scores for the labels' groups in place of the classes."""
        return SampleScores(self._table, self.absent, None, of_groups=True)

    def per_sample(self, score: str = "iou") -> AnyArray:
        """Each sample's mean over its classes, in the order of `ids`."""
        entering = self._entering(score)
        return self._stacked(lambda counts: formulas.mean(entering(counts)))

    def per_class(self, score: str = "iou") -> AnyArray:
        """Each class's mean over the samples. NaN for a class that `mean_over` leaves out."""
        return formulas.ratio(*self._class_sums(score))

    def mean(self, score: str, *, first: First) -> float:
        """The mean of a score, over the "classes" first, over the "samples" first, or over all pairs (None).

        The three differ, and papers use each of them, so there is no default.
        """
        if _checked_order(first) is None:
            return float(formulas.ratio(*map(formulas.total, self._class_sums(score))))
        return float(formulas.mean(self.per_sample(score) if first == "classes" else self.per_class(score)))

    def worst_mean(self, score: str, *, first: First, percent: float) -> float:
        """`mean` over the worst `percent` of the samples: overall, within each class, or of all pairs.

        With `absent="skip-empty-truth"` these are the worst-case means of Wang et al. (2023).
        """
        if not 0 < percent <= 100:
            raise ValueError(f"percent must be above 0 and at most 100, not {percent!r}")
        if _checked_order(first) == "classes":
            return float(formulas.mean_of_lowest(self.per_sample(score), percent))
        values = self._stacked(self._entering(score))
        xp = namespace(values)
        if first is None:
            return float(formulas.mean_of_lowest(xp.reshape(values, (-1,)), percent))
        each = [formulas.mean_of_lowest(values[:, k], percent) for k in range(len(self.names))]
        return float(formulas.mean(xp.stack(each)))

    def worst(self, count: int = 5, *, score: str = "iou") -> list[tuple[SampleId, float]]:
        """The samples with the lowest class mean, worst first, as (id, mean). Undefined ones are left out."""
        if operator.index(count) < 0:
            raise ValueError(f"count must not be negative, but is {count}")
        pairs = zip(self.ids, plain(self.per_sample(score)), strict=True)
        return sorted((pair for pair in pairs if pair[1] is not None), key=operator.itemgetter(1))[:count]

    def summary(self, worst: int = 5) -> dict[str, Any]:
        """The class-first means and the worst samples, as plain data."""
        return {
            "samples": len(self.ids),
            "absent": self.absent,
            "sample_miou": plain(self.mean("iou", first="classes")),
            "sample_mean_dice": plain(self.mean("dice", first="classes")),
            "worst": self.worst(worst),
        }

    def __str__(self) -> str:
        from segscore.report.terminal import samples_text

        return samples_text(self.summary())

    __repr__ = __str__

    def _entering(self, score: str) -> formulas.Formula:
        """The formula of a score as it enters a mean."""
        if score not in formulas.PER_CLASS:
            raise ValueError(f"the score must be one of {abridge(formulas.PER_CLASS)}, not {score!r}")
        formula = formulas.PER_CLASS[score]
        return lambda counts: formulas.under_policy(formula, counts, self.absent, self._chosen)

    def _counts(self) -> Iterator[Counts]:
        return (formulas.row_counts(b, self._table.labels, self._of_groups) for b in self._table.blocks)

    def _class_sums(self, score: str) -> tuple[AnyArray, AnyArray]:
        sums = [formulas.sum_defined(values, axis=0) for values in map(self._entering(score), self._counts())]
        return sum(total for total, _ in sums), sum(number for _, number in sums)

    def _stacked(self, function: Callable[[Counts], AnyArray]) -> AnyArray:
        """Block by block into one array, so that no temporary is the size of the table."""
        result, start = None, 0
        for part in map(function, self._counts()):
            if result is None:
                shape = (len(self.ids), *part.shape[1:])
                result = namespace(part).empty(shape, dtype=part.dtype, device=device(part))
            result[start : start + part.shape[0], ...] = part
            start += part.shape[0]
        return result


def sample_columns(table: SampleTable, coverage: Coverage | None) -> Iterator[dict[str, AnyArray]]:
    """For each block of a table on the host, the scores and the counts by name, as samples by classes.

    What was left out of a sample, or of the run, is the same for each of its classes.
    """
    start = 0
    for block in table.blocks:
        counts = formulas.row_counts(block, table.labels)
        columns = {name: formulas.PER_CLASS[name](counts) for name in ("iou", "dice", "precision", "recall")}
        pixels = zip(("intersection", "truth", "pred"), counts[:3], strict=True)
        columns |= {name: values.astype(block.dtype) for name, values in pixels}
        if coverage:
            dropped = coverage.dropped[start : start + len(block)].T[..., None]
            left_out = {f"dropped_{why}": each for why, each in zip(DROP_REASONS, dropped, strict=True)}
            left_out["files_passed_over"] = np.array(sum(coverage.passed_over.values()))
            columns |= {name: np.broadcast_to(each, counts.hits.shape) for name, each in left_out.items()}
        start += len(block)
        yield columns


def _checked_order(first: First) -> First:
    if first not in ("classes", "samples", None):
        raise ValueError(f"first must be 'classes', 'samples' or None (all pairs), not {first!r}")
    return first
