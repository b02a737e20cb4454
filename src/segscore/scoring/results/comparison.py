"""What `compare` finds."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from segscore.labels.scheme import Absent
from segscore.scoring.names import ScoreName
from segscore.support.arrays import plain


class ClassChange(NamedTuple):
    """One class's score in the two runs of a `Comparison`.

    Attributes
    ----------
    name : str
        The class or the group.
    a, b, difference : float
        Its score in each run, and `b - a`.
    interval : (float, float)
        The confidence interval of the difference. It is not corrected for the number of classes.

    Examples
    --------
    >>> ClassChange("car", 0.5, 0.75, 0.25, (0.1, 0.4)).difference
    0.25
    """

    name: str
    a: float
    b: float
    difference: float
    interval: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The difference between two runs on the same samples. `compare` gives one, and `print` shows a table.

    Attributes
    ----------
    score : str
        The name of the headline score.
    a, b, difference : float
        The score of each run, and `b - a`.
    interval : (float, float)
        The confidence interval of the difference.
    p_value : float
        Two-sided, from the paired test.
    significant : bool
        Whether `p_value` is at most `1 - level`.
    level : float
        The confidence level.
    classes : list of ClassChange
        Each class that is scored in both runs, largest move first.
    class_score : str
        The name of the score in `classes`.
    classes_in_mean : pair of int or None
        How many classes stand behind each run's score, if it is a class mean.
    absent : str
        How a class that is in neither input entered the means.
    encodings, coverage : pair of dict
        How each run's files were read, and what of them was left out; None for arrays.
    samples, clusters : int
        How many there were. `clusters` is None without any.
    unit : str or None
        The unit of the score, or None for a fraction.
    measures : dict
        The settings of the score's measure, as outputs state them.
    empty_cases : pair of dict
        For a surface score: in how many of each run's cases the prediction, or the truth, lacks a class.

    Examples
    --------
    >>> import segscore
    >>> a, b = segscore.ConfusionMatrix(2), segscore.ConfusionMatrix(2)
    >>> a.update(truth=[[0, 1]] * 10, pred=[[0, 0]] * 10, ids=range(10))
    >>> b.update(truth=[[0, 1]] * 10, pred=[[0, 1]] * 10, ids=range(10))
    >>> result = segscore.compare(a, b)
    >>> result.a, result.b, result.classes[0].name
    (0.25, 1.0, '1')
    """

    score: str
    a: float
    b: float
    difference: float
    interval: tuple[float, float]
    p_value: float
    significant: bool
    level: float
    classes: list[ClassChange]
    class_score: str
    classes_in_mean: tuple[int | None, int | None]
    absent: Absent
    encodings: tuple[dict[str, Any], dict[str, Any]]
    samples: int
    clusters: int | None
    coverage: tuple[dict[str, Any] | None, dict[str, Any] | None] = (None, None)
    unit: str | None = None
    measures: dict[str, str] | None = None
    empty_cases: tuple[dict[str, int] | None, dict[str, int] | None] = (None, None)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain data for JSON.

        Returns
        -------
        dict
            Each attribute under its name, with None for what is undefined.

        Examples
        --------
        >>> import segscore
        >>> run = segscore.ConfusionMatrix(2)
        >>> run.update(truth=[[0, 1]] * 10, pred=[[0, 0]] * 10, ids=range(10))
        >>> segscore.compare(run, run).to_dict()["p_value"]
        1.0
        """
        classes = [{**each._asdict(), "interval": plain(each.interval)} for each in self.classes]
        data = {each.name: getattr(self, each.name) for each in fields(self)}
        pairs = {
            name: list(data[name]) for name in ("classes_in_mean", "encodings", "coverage", "empty_cases")
        }
        return {**data, **pairs, "interval": plain(self.interval), "classes": classes}

    def __str__(self) -> str:
        from segscore.report.terminal import comparison_text

        name = ScoreName.parse(self.score)
        titles = name.title, ScoreName.parse(self.class_score).title
        return comparison_text(self.to_dict(), *titles, name.score.better)

    __repr__ = __str__
