"""`Calibration`, the accumulator for the expected calibration error."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from segscore.backends.form import CONFIDENCE_BINS, form_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.labels.scheme import Labels, as_labels
from segscore.scoring.results.binned import calibration_of
from segscore.scoring.results.calibration_scores import CalibrationScores
from segscore.storage.accumulator import Accumulator
from segscore.storage.state import State
from segscore.storage.update import update
from segscore.support.arrays import ArrayInput


class Calibration(Accumulator):
    """Counts right and wrong pixels by their highest probability, batch after batch. `a + b` merges two runs.

    Parameters
    ----------
    classes : int, list of str or Labels
        The number of classes, which is at least two; their names in order; or a label scheme.
    bins : int
        How many equal bins lie between 0 and 1. Each holds its lower edge, and the last also holds 1.
    ignore : int or list of int, optional
        Pixels whose truth has one of these values are dropped.

    Raises
    ------
    ValueError, TypeError
        If the arguments make no label scheme of two classes or more, or `bins` is not from 1 to 10,000.

    Examples
    --------
    >>> calibration = Calibration(2, bins=4)
    >>> calibration.update(truth=[1, 0, 1, 0], probabilities=[[1, 0], [0.9, 0.1], [0.4, 0.6], [0.3, 0.7]])
    >>> round(calibration.scores().ece, 6)
    0.3
    """

    def __init__(
        self,
        classes: int | Iterable[str] | Labels,
        bins: int = CONFIDENCE_BINS,
        *,
        ignore: int | Iterable[int] | None = (),
    ) -> None:
        labels = as_labels(classes, ignore)
        if len(labels) < 2:
            raise ValueError("a foreground and its background are two classes, which may share one score")
        self._state = State(labels, form=form_of("calibration", len(labels), operator.index(bins)))

    def update(
        self,
        *,
        truth: ArrayInput,
        logits: ArrayInput | None = None,
        probabilities: ArrayInput | None = None,
        axis: int = 1,
        weights: ArrayInput | None = None,
    ) -> None:
        """Count one batch, whole or not at all, on the device where it lies.

        Parameters
        ----------
        truth : array
            Labels of any shape.
        logits : array, optional
            A score per class along `axis`, whose softmax is taken on the way. With two classes it may be one
            score per pixel, for class 1, whose sigmoid is taken.
        probabilities : array, optional
            In place of `logits`: the same after the softmax or the sigmoid.
        axis : int
            The class axis.
        weights : array of bool, optional
            Which pixels to score.

        Raises
        ------
        InputError
            If a scored pixel has a truth that is no class or scores that give no probabilities, or the shapes
            do not fit. On a GPU, a bad value raises at the next read instead.
        TypeError
            If an input does not hold numbers, or the weights are not bools.

        Examples
        --------
        >>> calibration = Calibration(2)
        >>> calibration.update(truth=[0, 1], logits=[0.0, 0.0])
        >>> calibration.scores().ece
        0.0
        """
        if (logits is None) == (probabilities is None):
            given = "neither" if logits is None else "both"
            raise ValueError(f"pass either logits= or probabilities=; got {given}")
        options = UpdateOptions(logits=True, axis=operator.index(axis), probabilities=logits is None)
        update(self._state, truth, probabilities if logits is None else logits, weights, options)

    def scores(self) -> CalibrationScores:
        """The calibration error of everything counted so far, and the bins behind it.

        Returns
        -------
        CalibrationScores

        Raises
        ------
        ValueError
            If no pixel was scored, or an earlier update on a GPU met a value that cannot be counted.

        Examples
        --------
        >>> calibration = Calibration(2, bins=2)
        >>> calibration.update(truth=[0, 0], probabilities=[0.25, 0.25])
        >>> calibration.scores().ece
        0.25
        """
        return calibration_of(self._state)

    def __repr__(self) -> str:
        bins = self._state.form.bins
        return f"<Calibration: {len(self.labels)} classes, {bins} bins, backend={self.backend}>"
