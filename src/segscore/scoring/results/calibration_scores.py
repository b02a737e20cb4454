"""How well a model's confidence matches its accuracy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.score_bins import confidence_sums
from segscore.report.text import amount, number
from segscore.scoring.binned_formulas import Reliability
from segscore.scoring.catalogue import OF_BINS
from segscore.scoring.counts import ratio
from segscore.storage.state import NOTHING_SCORED
from segscore.support.arrays import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CalibrationScores:
    """The scores of `Calibration`. `print` shows its bins.

    A pixel's *confidence* is its highest probability. Arrays are NumPy's, of shape (bins,).

    Examples
    --------
    >>> from segscore import Calibration
    >>> calibration = Calibration(2, bins=2)
    >>> calibration.update(truth=[0, 1], probabilities=[[0.75, 0.25], [0.75, 0.25]])
    >>> scores = calibration.scores()
    >>> scores.ece, scores.accuracy.tolist()
    (0.25, [nan, 0.5])
    """

    def __init__(self, rows: NDArray[np.int64]) -> None:
        self._rows, self._bins = rows, Reliability(rows[:, 0] + rows[:, 1], rows[:, 1], confidence_sums(rows))
        if not self._bins.pixels.any():
            raise ValueError(NOTHING_SCORED)

    @property
    def ece(self) -> float:
        """The expected calibration error: sum over bins of |right - summed confidence| / all pixels."""
        return float(OF_BINS["Calibration"]["ece"].formula(self._bins))

    @property
    def support(self) -> NDArray[np.int64]:
        """The pixels in each bin."""
        return self._bins.pixels.copy()

    @property
    def accuracy(self) -> NDArray[np.float64]:
        """The share of each bin's pixels that are right, or NaN if it has none."""
        return np.asarray(ratio(self._bins.right, self._bins.pixels))

    @property
    def confidence(self) -> NDArray[np.float64]:
        """The mean confidence of each bin's pixels, or NaN if it has none."""
        return np.asarray(ratio(self._bins.confidence, self._bins.pixels))

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw the reliability diagram: each bin's accuracy at its confidence, and its share of pixels.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        ModuleNotFoundError
            If matplotlib is not installed.

        Examples
        --------
        >>> from segscore import Calibration
        >>> calibration = Calibration(2)
        >>> calibration.update(truth=[0, 1], probabilities=[[0.75, 0.25], [0.75, 0.25]])
        >>> calibration.scores().plot().axes[0].get_title()
        'ECE 0.2500'
        """
        from segscore.report import plots

        shares = self.support / self.support.sum()
        return plots.reliability(self.confidence, self.accuracy, shares, f"ECE {number(self.ece)}", ax)

    def to_dict(self) -> dict[str, Any]:
        """All scores as plain data for JSON.

        Returns
        -------
        dict
            `ece`, `support`, `accuracy` and `confidence`, with None for what is undefined.

        Examples
        --------
        >>> from segscore import Calibration
        >>> calibration = Calibration(2, bins=2)
        >>> calibration.update(truth=[0, 1], probabilities=[[0.75, 0.25], [0.75, 0.25]])
        >>> calibration.scores().to_dict()["confidence"]
        [None, 0.75]
        """
        return {name: plain(getattr(self, name)) for name in ("ece", "support", "accuracy", "confidence")}

    def __str__(self) -> str:
        from segscore.report.terminal import columns

        return f"{columns(self._table())}\n\n{self._verdict()}"

    __repr__ = __str__

    def _verdict(self) -> str:
        return f"ECE {number(self.ece)}, over {len(self._rows)} equal bins of the highest probability"

    def _table(self) -> list[tuple[str, ...]]:
        """The filled bins, as outputs show them."""
        count, filled = len(self._rows), np.flatnonzero(self.support).tolist()
        confidence, accuracy, pixels = (
            each.tolist() for each in (self.confidence, self.accuracy, self.support)
        )
        rows = (
            (
                f"{k / count:.4f} to {(k + 1) / count:.4f}",
                number(confidence[k]),
                number(accuracy[k]),
                amount(pixels[k]),
            )
            for k in filled
        )
        return [("bin", "confidence", "accuracy", "support"), *rows]

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self._rows}

    def __setstate__(self, state: dict[str, Any]) -> None:
        CalibrationScores.__init__(self, **state)
