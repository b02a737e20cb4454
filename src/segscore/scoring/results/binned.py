"""From a binned table to its scores, for the accumulators and for the outputs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from segscore.backends.form import BIN_COLUMNS
from segscore.labels.scheme import ClassRefs
from segscore.scoring.results.calibration_scores import CalibrationScores
from segscore.scoring.results.curve_scores import CurveScores
from segscore.storage.provenance import require_decided
from segscore.storage.state import State


def curves_of(state: State, mean_over: ClassRefs | None = None, in_a_loop: bool = False) -> CurveScores:
    """The scores of counts of `Curves`. `in_a_loop` says that a remedy may name the keywords of `update`."""
    require_decided(state.provenance.undecided & {"mean_over"}, None, mean_over, len(state.labels))
    (rows, counts), height = state.table.filled_rows(), state.form.layer_shape(0)[0]
    ends = np.searchsorted(rows, np.arange(1, state.form.layers) * height)
    layers = zip(np.split(rows, ends), np.split(counts, ends), strict=True)
    filled = [(own - k * height, each) for k, (own, each) in enumerate(layers)]
    return CurveScores(state.labels, filled, mean_over, in_a_loop)


def calibration_of(state: State) -> CalibrationScores:
    """The scores of counts of `Calibration`."""
    bins, (rows, counts) = np.zeros((state.form.bins, BIN_COLUMNS), np.int64), state.table.filled_rows()
    bins[rows] = counts
    return CalibrationScores(bins)


def binned_scores(state: State, mean_over: ClassRefs | None = None) -> CurveScores | CalibrationScores:
    """Whichever of the two a state has."""
    return curves_of(state, mean_over) if state.form.kind == "curves" else calibration_of(state)


def values_of(scores: CurveScores | CalibrationScores, name: str) -> NDArray[np.float64]:
    """A score as an array: of one entry for a headline, and otherwise of one for each class."""
    return np.atleast_1d(getattr(scores, name))
