"""`Curves`, the accumulator for scores over all thresholds."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from segscore.backends.form import form_of
from segscore.backends.inputs.options import UpdateOptions
from segscore.labels.channels import channel_labels
from segscore.labels.scheme import ClassRefs, Labels, as_labels
from segscore.scoring.results.binned import curves_of
from segscore.scoring.results.curve_scores import CurveScores
from segscore.storage.accumulator import Accumulator
from segscore.storage.state import State
from segscore.storage.update import update
from segscore.support.arrays import ArrayInput


class Curves(Accumulator):
    """Counts positive and negative pixels by their score, for AUROC and its kin. `a + b` merges two runs.

    It takes one pass and fixed memory, 14 MB for each class, and needs no range. Higher scores mean positive.
    They are ranked as they are given, with no sigmoid or softmax.

    Parameters
    ----------
    classes : int, list of str or Labels, optional
        To rank each of several classes against the rest, by its own score. By default there is one score per
        pixel, and the truth is a mask of 0 and 1.
    ignore : int or list of int, optional
        Pixels whose truth has one of these values are dropped.
    multilabel : bool
        Whether the truth has a mask for each class, as for `MultiLabel`, and not one class per pixel.

    Raises
    ------
    ValueError, TypeError
        If the arguments make no label scheme, or there are more than 256 classes.

    Examples
    --------
    >>> curves = Curves(["road", "car"])
    >>> curves.update(truth=[0, 0, 1], logits=[[2.0, 0.0], [1.0, 3.0], [0.0, 1.0]])
    >>> curves.scores().auroc.tolist()
    [1.0, 0.5]
    """

    def __init__(
        self,
        classes: int | Iterable[str] | Labels | None = None,
        *,
        ignore: int | Iterable[int] | None = (),
        multilabel: bool = False,
    ) -> None:
        labels = as_labels(["foreground"] if classes is None else classes)
        has_masks = multilabel or len(labels) == 1
        labels, ignored = channel_labels(labels, ignore) if has_masks else (as_labels(labels, ignore), ())
        self._state = State(labels, form=form_of("curves", len(labels), ignored=ignored))

    def update(
        self, *, truth: ArrayInput, logits: ArrayInput, axis: int = 1, weights: ArrayInput | None = None
    ) -> None:
        """Count one batch, whole or not at all, on the device where it lies.

        Parameters
        ----------
        truth : array
            A mask of any shape; or with several classes, their labels or their masks.
        logits : array
            Logits, probabilities or any other scores, of any dtype. Several classes lie along `axis`.
        axis : int
            The class axis.
        weights : array of bool, optional
            Which pixels to score.

        Raises
        ------
        InputError
            If a scored pixel has a truth that is no class or a score that is NaN, or the shapes do not fit.
            On a GPU, a bad value raises at the next read instead.
        TypeError
            If an input does not hold numbers, or the weights are not bools.

        Examples
        --------
        >>> curves = Curves()
        >>> curves.update(truth=[0, 1, 1], logits=[0.2, 0.7, 0.1], weights=[True, True, False])
        >>> curves.scores().auroc
        1.0
        """
        update(self._state, truth, logits, weights, UpdateOptions(logits=True, axis=operator.index(axis)))

    def scores(self, mean_over: ClassRefs | None = None) -> CurveScores:
        """The scores and the curves of everything counted so far.

        Parameters
        ----------
        mean_over : list of str or int, optional
            The classes that enter the means. By default, as the labels say.

        Returns
        -------
        CurveScores

        Raises
        ------
        InputError
            If the scores lie so close together that AUROC could be wrong by more than 0.01.
        ValueError
            If no pixel was scored, or an earlier update on a GPU met a value that cannot be counted.

        Examples
        --------
        >>> curves = Curves()
        >>> curves.update(truth=[0, 1, 1], logits=[20, 200, 90])
        >>> curves.scores().best_threshold
        20.0
        """
        return curves_of(self._state, mean_over, in_a_loop=not self._state.provenance.coverage)

    def __repr__(self) -> str:
        noun = "classes" if len(self.labels) > 1 else "class"
        return f"<Curves: {len(self.labels)} {noun}, backend={self.backend}>"
