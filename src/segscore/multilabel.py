"""`MultiLabel`, the accumulator for channels that may overlap."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from segscore.backends.form import form_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.backends.sample import SampleCounts
from segscore.class_accumulator import ClassAccumulator
from segscore.labels.channels import Ignored, channel_labels, per_channel
from segscore.labels.scheme import Labels
from segscore.storage.columns import Measure, checked_measures, name_of
from segscore.storage.state import State
from segscore.storage.update import update
from segscore.support.arrays import Array, ArrayInput, namespace
from segscore.support.errors import InputError, Remedy
from segscore.support.threads import LOCK


class MultiLabel(ClassAccumulator):
    """Counts each channel by itself, as a mask of 0 and 1, batch after batch. `a + b` merges two runs.

    It is for sigmoid heads, where a pixel may have several classes or none. It has the scores of a
    `ConfusionMatrix`, but for those of the whole matrix, such as `pixel_accuracy`.

    Parameters
    ----------
    classes : int, list of str or Labels
        The number of channels, their names in order, or a label scheme that has no maps or groups.
    ignore : int, list of int or dict, optional
        A channel drops the pixels where its truth has one of these values. A dict gives some channels, by
        name or index, their own.
    measures : list, optional
        Objects of `segscore.measures`, which are applied to each channel. `Objects` needs `components=True`.

    Raises
    ------
    ValueError, TypeError
        If the arguments make no channels, or a measure is none or needs ids.

    Examples
    --------
    >>> ml = MultiLabel(["organ", "tumour"])
    >>> ml.update(truth=[[[1, 1, 0], [0, 1, 0]]], logits=[[[2.0, 1.0, -1.0], [1.0, 3.0, -2.0]]], threshold=0)
    >>> ml.scores().dice.round(2).tolist()
    [1.0, 0.67]
    """

    def __init__(
        self,
        classes: int | Iterable[str] | Labels,
        *,
        ignore: Ignored = (),
        measures: Measure | Iterable[Measure] = (),
    ) -> None:
        labels, ignored = channel_labels(classes, ignore)
        chosen = checked_measures(measures, labels) if measures else ()
        for each in chosen:
            if each._USES_IDS and not getattr(each, "components", False):
                raise ValueError(
                    f"{name_of(each)} needs ids, which channels lack; use Objects(components=True)"
                )
        self._state = State(labels, chosen, form=form_of("channels", len(labels), ignored=ignored))

    @property
    def matrix(self) -> Array:
        """The counts, of shape (classes, 2, 2): for each channel [[TN, FP], [FN, TP]]."""
        table = self._state.table
        table.wait()
        with LOCK:
            hits, truth, pred, scored = SampleCounts.of_channels(table.counts())
            xp, false = namespace(hits), pred - hits
            cells = xp.stack([scored - truth - false, false, truth - hits, hits], axis=1)
        matrix: Array = table.export(xp.reshape(cells, (-1, 2, 2)))
        return matrix

    def update(
        self,
        *,
        truth: ArrayInput,
        pred: ArrayInput | None = None,
        logits: ArrayInput | None = None,
        threshold: float | Sequence[float] | Mapping[Any, float] | None = None,
        axis: int = 1,
        resize: str | None = None,
        align_corners: bool = False,
        weights: ArrayInput | None = None,
        ids: Iterable[str | int] | None = None,
        spacing: Sequence[float] | ArrayInput | None = None,
    ) -> None:
        """Count one batch, whole or not at all, on the device where it lies.

        Parameters
        ----------
        truth : array
            Masks of 0 and 1, with a channel for each class along `axis`.
        pred : array, optional
            Predicted masks, of the truth's shape.
        logits : array, optional
            In place of `pred`: scores of the truth's shape.
        threshold : float, list of float or dict, optional
            A pixel has a class where its score exceeds this: 0 for logits, or 0.5 for probabilities. A list
            or a dict has one for each channel. `logits` need it.
        axis : int
            The axis of the channels.
        resize, align_corners, ids, spacing : optional
            As in `ConfusionMatrix.update`.
        weights : float or array, optional
            Each pixel's weight, in each channel or for all of them. Bools are a mask.

        Raises
        ------
        InputError
            If a scored pixel of a mask is neither 0 nor 1, or the shapes do not fit. On a GPU, a bad value
            raises at the next read instead.
        ValueError, TypeError
            As `ConfusionMatrix.update`.

        Examples
        --------
        >>> ml = MultiLabel(2)
        >>> ml.update(truth=[[1, 1], [0, 1]], logits=[[0.9, 0.4], [0.6, 0.2]], threshold=[0.5, 0.3])
        >>> ml.matrix.tolist()
        [[[0, 1], [0, 1]], [[0, 0], [1, 1]]]
        """
        if (pred is None) == (logits is None):
            given = "neither" if pred is None else "both"
            raise ValueError(f"pass either pred= (masks) or logits= (scores); got {given}")
        if logits is not None and threshold is None:
            usual = {"logits": 0, "probabilities": 0.5}
            ways = [Remedy(f"for {kind}", {"threshold": cut}) for kind, cut in usual.items()]
            raise InputError("scores need a threshold", ways)
        names, cuts = self._sample_ids(ids, truth, spacing), self._thresholds(threshold)
        options = UpdateOptions(
            logits=logits is not None,
            axis=operator.index(axis),
            threshold=cuts[0] if cuts else None,
            thresholds=cuts if len(set(cuts)) > 1 else None,
            resize=resize,
            align_corners=bool(align_corners),
            samples=None if names is None else len(names),
        )
        update(self._state, truth, pred if logits is None else logits, weights, options, names, spacing)

    def _thresholds(self, given: Any) -> tuple[float, ...]:
        """The user's `threshold=` as no number, one for all channels, or one for each."""
        if given is None:
            return ()
        if isinstance(given, Mapping):
            cuts = per_channel(self.labels, given, math.nan)
        elif np.ndim(given):
            cuts = list(map(float, given))
        else:
            return (float(given),)
        if len(cuts) != len(self.labels) or any(map(math.isnan, cuts)):
            raise ValueError(f"give one threshold, or a number for each of the {len(self.labels)} channels")
        return tuple(map(float, cuts))
