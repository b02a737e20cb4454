"""The scores that classes and groups both have."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from array_api_compat import device

from segscore.labels.scheme import Absent
from segscore.scoring import formulas, means
from segscore.scoring.availability import require_settings
from segscore.scoring.catalogue import (
    CATALOGUE,
    OF_MATRIX,
    ClassMeanAttributes,
    PerClassAttributes,
    Score,
)
from segscore.scoring.counts import Counts
from segscore.scoring.names import add_scores
from segscore.scoring.object_formulas import lesion_counts, object_counts
from segscore.storage.columns import Measure
from segscore.support.arrays import AnyArray, Array, copy_of, namespace, on_host, plain
from segscore.support.errors import InputError
from segscore.support.optional import require

if TYPE_CHECKING:
    from pandas import DataFrame


@add_scores(PerClassAttributes, ClassMeanAttributes)
class ClassScores(PerClassAttributes, ClassMeanAttributes):
    """The scores of each class or of each group, and their means. `Scores.groups` gives one.

    For each class, TP is its pixels in both inputs, FP those only in the prediction, FN those only in the
    truth, and TN the other scored pixels. Per-class scores are arrays of shape (classes,).

    Attributes
    ----------
    names : tuple of str
        The classes or the groups, in the order of the arrays.
    absent : str
        How a class that is in neither input enters the means.

    Examples
    --------
    >>> from segscore import Labels, Scores
    >>> labels = Labels(3, groups={"vehicle": [1, 2]})
    >>> groups = Scores.from_matrix([[1, 1, 0], [0, 0, 1], [0, 1, 0]], classes=labels).groups
    >>> groups.names, groups.recall.tolist()
    (('vehicle',), [1.0])
    """

    def __init__(
        self,
        names: tuple[str, ...],
        sums: tuple[AnyArray, ...],
        absent: Absent,
        chosen: AnyArray | None,
        like: AnyArray,
        totals: Mapping[str, AnyArray] | None = None,
        measures: tuple[Measure, ...] = (),
    ) -> None:
        self.names, self.absent, self._measures = names, absent, measures
        # The arguments of `Counts.of`, a mask of the classes in the means, and an array of the user's kind.
        self._sums, self._chosen, self._like = sums, chosen, like
        self._counts = Counts.of(*sums)
        if totals:  # The pooled columns of the measures.
            xp, place = namespace(sums[0]), device(sums[0])
            columns = {name: xp.asarray(each, device=place) for name, each in totals.items()}
            self._counts = self._counts._replace(columns=columns)
        self._values: dict[str, Any] = {}

    @cached_property
    def support(self) -> Array:
        """The pixels of each class in the truth: TP + FN."""
        return self._export(copy_of(self._sums[1]))

    @property
    def classes_in_mean(self) -> int:
        """How many classes stand behind `miou`."""
        return self._classes_behind(OF_MATRIX["miou"])

    @property
    def classes_in_means(self) -> dict[str, int]:
        """The classes behind each class mean, by name. Recall skips one that is only predicted."""
        return {each.name: self._classes_behind(each) for each in self._own() if each.kind == "class mean"}

    @property
    def objects(self) -> dict[str, Any]:
        """The counts of objects, from the measure `Objects` or `Panoptic`.

        "iou" lists the thresholds. "tp", "fp" and "fn" are arrays of shape (thresholds, classes). "split" and
        "merged" count true objects, and have the shape (classes,).
        """
        self._require(CATALOGUE["pq"])
        found = object_counts(self._counts.columns)
        return {name: each if name == "iou" else self._export(copy_of(each)) for name, each in found.items()}

    def fbeta(self, beta: float) -> Array:
        """The F-score of each class: (1 + beta^2) TP / ((1 + beta^2) TP + FP + beta^2 FN).

        Parameters
        ----------
        beta : float
            How many times as important as precision recall is.

        Returns
        -------
        Array
            Of shape (classes,), with NaN where the formula is 0/0.

        Raises
        ------
        ValueError
            If `beta` is not a positive number.

        Examples
        --------
        >>> from segscore import Scores
        >>> Scores.from_matrix([[1, 3], [0, 0]]).fbeta(3).round(2)
        array([0.27, 0.  ])
        """
        return self._export(_fbeta(beta).formula(self._counts))

    def mean_fbeta(self, beta: float) -> float:
        """The class mean of `fbeta`, which follows `absent` and `mean_over`.

        Parameters
        ----------
        beta : float
            How many times as important as precision recall is.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If `beta` is not a positive number.

        Examples
        --------
        >>> from segscore import Scores
        >>> Scores.from_matrix([[1, 1], [1, 1]]).mean_fbeta(2)
        0.5
        """
        return float(means.mean(self._in_mean(_fbeta(beta))))

    def to_frame(self) -> DataFrame:
        """The per-class scores as a pandas frame.

        Returns
        -------
        pandas.DataFrame
            Indexed by the names of the classes or groups, with a column for each score, and `support`.

        Raises
        ------
        ModuleNotFoundError
            If pandas is not installed.

        Examples
        --------
        >>> from segscore import Scores
        >>> Scores.from_matrix([[3, 1], [0, 4]], classes=["road", "car"]).to_frame().loc["car", "iou"].item()
        0.8
        """
        pandas = require("pandas", "to_frame()")
        columns = {each.name: on_host(self._score(each)) for each in self._own() if each.kind == "per class"}
        index = pandas.Index(self.names, name="class")
        return pandas.DataFrame({**columns, "support": on_host(self._sums[1])}, index, copy=True)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "sums": self._sums,
            "absent": self.absent,
            "chosen": self._chosen,
            "like": self._like,
            "totals": dict(self._counts.columns),
            "measures": self._measures,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)

    def _score(self, score: Score) -> Any:
        self._require(score)
        value = means.value_of(score, self._counts, self.absent, self._chosen_for(score))
        return self._export(value) if score.kind == "per class" else float(value)

    def _chosen_for(self, score: Score) -> AnyArray | None:
        """The mask of the classes in a score's mean, or None for all."""
        if not score.among:
            return self._chosen
        classes = [k for k in range(len(self.names)) if self._chosen is None or self._chosen[k]]
        return means.selection(score.narrowed(classes, self._measures), self._counts.hits)

    def _require(self, score: Score) -> None:
        """Raise unless these counts have a score."""
        require_settings(score, self._measures)

    def _own(self) -> Iterator[Score]:
        """The scores that these counts have."""
        for name, score in CATALOGUE.items():
            if hasattr(type(self), name):
                with suppress(InputError):
                    self._require(score)
                    yield score

    def _in_mean(self, score: Score) -> AnyArray:
        return means.under_policy(score, self._counts, self.absent, self._chosen_for(score))

    def _classes_behind(self, score: Score) -> int:
        return int(means.sum_defined(self._in_mean(score))[1])

    def _export(self, array: AnyArray) -> Array:
        """A result in the user's library. Counts on the host are scored in NumPy, whose calls cost least."""
        exported: Array = array
        if type(array) is not type(self._like):
            exported = namespace(self._like).asarray(array, device=device(self._like))
        return exported

    def _plain(self) -> dict[str, Any]:
        """All scores as plain data. They are computed afresh, since the user may change the arrays."""
        columns = self._counts.columns
        counters = {"objects": object_counts, "lesions": lesion_counts}
        return {
            **{
                name: {key: plain(each) for key, each in count(columns).items()}
                for name, count in counters.items()
                if f"true_{name}" in columns
            },
            **{score.name: plain(self._score(score)) for score in self._own()},
            "support": plain(self._sums[1]),
            "predicted": plain(self._sums[2]),
            "classes_in_mean": self.classes_in_mean,
            "classes_in_means": self.classes_in_means,
        }


def _fbeta(beta: float) -> Score:
    if not 0 < beta < math.inf:
        raise ValueError(f"beta must be a positive number, not {beta!r}")
    return Score("fbeta", "F-beta", partial(formulas.fbeta, beta=beta))
