"""What `table` finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from segscore.support.optional import require

if TYPE_CHECKING:
    from pandas import DataFrame

    from segscore.report.tables import Ranking


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """Several runs side by side, the best first. `table` gives one, and `print` shows it.

    Attributes
    ----------
    runs : tuple of str
        The names of the rows.
    columns, titles : tuple of str
        Each column's name in a frame or a CSV, and its heading elsewhere.
    headings : tuple of str
        The title of each column's score.
    units : tuple of str or None
        Each column's unit: such as "mm", "%" for a fraction in percent, or None.
    values : numpy.ndarray
        The scores, of shape (runs, columns).
    deviations : numpy.ndarray
        For a per-sample score, the standard deviation of the cases behind each value. Otherwise NaN.
    best : numpy.ndarray
        Which of them are the best of their column.
    p_values : numpy.ndarray
        Of each against the best, with Holm's correction within the column. NaN where there was no test.
    level : float
        The confidence level.
    notes : tuple of str
        The conventions behind the numbers.

    Examples
    --------
    >>> import segscore
    >>> run = segscore.ConfusionMatrix(2)
    >>> run.update(truth=[0, 1], pred=[0, 0])
    >>> segscore.table({"ours": run}).columns
    ('miou',)
    """

    runs: tuple[str, ...]
    columns: tuple[str, ...]
    titles: tuple[str, ...]
    headings: tuple[str, ...]
    units: tuple[str | None, ...]
    values: NDArray[np.float64]
    deviations: NDArray[np.float64]
    best: NDArray[np.bool_]
    p_values: NDArray[np.float64]
    level: float
    notes: tuple[str, ...]

    @property
    def differs(self) -> NDArray[np.bool_]:
        """Which scores differ significantly from the best of their column, of shape (runs, columns)."""
        return self.p_values <= 1 - self.level

    def to_markdown(self) -> str:
        """The table in GitHub's Markdown.

        Returns
        -------
        str

        Examples
        --------
        >>> import segscore
        >>> run = segscore.ConfusionMatrix(2)
        >>> run.update(truth=[0, 1], pred=[0, 0])
        >>> segscore.table({"ours": run}).to_markdown().splitlines()[2]
        '| ours | 0.2500 |'
        """
        return self._shown().markdown()

    def to_latex(self) -> str:
        """The table as a LaTeX `tabular`, which needs the package booktabs. The notes are comments.

        Returns
        -------
        str

        Examples
        --------
        >>> import segscore
        >>> run = segscore.ConfusionMatrix(2)
        >>> run.update(truth=[0, 1], pred=[0, 0])
        >>> "ours & 0.2500" in segscore.table({"ours": run}).to_latex()
        True
        """
        return self._shown().latex()

    def to_csv(self) -> str:
        """The table as CSV, with all digits. After the scores come `NAME p`, and any `NAME sd`.

        Returns
        -------
        str

        Examples
        --------
        >>> import segscore
        >>> run = segscore.ConfusionMatrix(2)
        >>> run.update(truth=[0, 1], pred=[0, 0])
        >>> segscore.table({"ours": run}).to_csv().splitlines()
        ['run,miou,miou p', 'ours,0.25,']
        """
        return self._shown().csv()

    def to_frame(self) -> DataFrame:
        """The scores as a pandas frame, indexed by the names of the runs.

        Returns
        -------
        pandas.DataFrame

        Raises
        ------
        ModuleNotFoundError
            If pandas is not installed.

        Examples
        --------
        >>> import segscore
        >>> run = segscore.ConfusionMatrix(2)
        >>> run.update(truth=[0, 1], pred=[0, 0])
        >>> segscore.table({"ours": run}).to_frame().loc["ours", "miou"].item()
        0.25
        """
        pandas = require("pandas", "to_frame()")
        return pandas.DataFrame(self.values, pandas.Index(self.runs, name="run"), self.columns, copy=True)

    def __str__(self) -> str:
        return self._shown().text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._shown().html()

    def _shown(self) -> Ranking:
        from segscore.report.tables import Ranking

        return Ranking(**vars(self), differs=self.differs)
