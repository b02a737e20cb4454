"""How users reach a score of the catalogue: as an attribute of a result, or by a name with prefixes."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from segscore.report.text import Shown
from segscore.scoring.catalogue import CATALOGUE, PER_CLASS, Score, class_mean
from segscore.support.arrays import Array

Result = TypeVar("Result", bound=type)

# What a report shows unless it is told otherwise. The CSV always has the same columns.
COLUMNS = ("iou", "dice", "precision", "recall")
_HEADLINES = ("miou", "mean_dice", "mean_accuracy", "pixel_accuracy", "fw_iou", "kappa", "mcc")
_SAMPLE_MEANS = ("sample_miou", "sample_mean_dice")

_DOCS = {
    "per class": "{title} of each {each}: {definition}.",
    "class mean": "{title}: the mean over the classes of {definition}. It follows `absent` and `mean_over`.",
    "micro average": "{title}: {definition}, with the counts of the classes in `mean_over` added up first.",
    "overall": "{title}: {definition}.",
}


class ScoreName(NamedTuple):
    """A score by name, after an optional "group_" and then an optional "sample_"."""

    score: Score
    of_groups: bool = False
    per_sample: bool = False

    @classmethod
    def parse(cls, name: str) -> ScoreName:
        """Raises unless the name is that of a score, with prefixes that it may have."""
        rest = str(name).removeprefix("group_")
        bare = rest.removeprefix("sample_")
        score = CATALOGUE.get(bare)
        if score is None or (bare != name and score.kind not in ("per class", "class mean")):
            prefixed = [each for each in CATALOGUE if CATALOGUE[each].kind in ("per class", "class mean")]
            raise ValueError(
                f"there is no score named {name!r}. The scores are {', '.join(prefixed)}, each of which may "
                "follow sample_, group_ or group_sample_; and "
                + ", ".join(each for each in CATALOGUE if each not in prefixed)
            )
        return cls(score, of_groups=rest != name, per_sample=bare != rest or not score.is_pooled)

    @property
    def name(self) -> str:
        return ("group_" if self.of_groups else "") + ("sample_" if self.per_sample else "") + self.score.name

    @property
    def title(self) -> str:
        prefix = ("group " if self.of_groups else "") + ("per-sample " if self.per_sample else "")
        return prefix + self.score.title

    @property
    def per_class(self) -> Score:
        """The per-class score behind this one; IoU where it has none of its own."""
        behind = (each for each in PER_CLASS.values() if each.formula is self.score.formula)
        return next(behind, PER_CLASS["iou"])


def shown(asked: Sequence[str] = (), measured: Sequence[str] = ()) -> Shown:
    """What a report shows: the `asked` scores, or else the usual ones and the `measured` ones."""
    names = list(map(ScoreName.parse, asked or measured))
    columns = [each.score for each in names if each.score.kind == "per class" and not each.per_sample]
    usual = () if asked and columns else COLUMNS
    per_sample = [each.per_class for each in names if each.per_sample]
    pooled = [each.score for each in names if each.score.kind != "per class" and not each.per_sample]
    means = [f"sample_{class_mean(score).name}" for score in per_sample]
    return Shown(
        columns=_titles([*usual, *(score.name for score in columns)]),
        headlines=_titles([*_HEADLINES, *(score.name for score in [*map(class_mean, columns), *pooled])]),
        sample_columns={score.name: score.title for score in per_sample},
        sample_means=_titles([*_SAMPLE_MEANS, *means]),
    )


def _titles(names: Iterable[str]) -> dict[str, str]:
    return {name: ScoreName.parse(name).title for name in names}


def add_scores(*attributes: type, each: str = "class") -> Callable[[Result], Result]:
    """Give a result class a documented property for each score that `attributes` declare.

    A property calls `_score` on first use, and the result keeps its value in `_values`.
    """

    def decorate(result: Result) -> Result:
        for name in (name for declared in attributes for name in declared.__annotations__):
            setattr(result, name, _property(CATALOGUE[name], each))
        return result

    return decorate


def _property(score: Score, each: str) -> property:
    def get(result: Any) -> Any:
        if score.name not in result._values:
            result._values[score.name] = result._score(score)
        return result._values[score.name]

    get.__name__, get.__annotations__ = score.name, {"return": Array if score.kind == "per class" else float}
    text = _DOCS[score.kind].format(title=score.title, each=each, definition=score.definition)
    needs = f" It needs measures=[{score.measure}()]." if score.measure else " It is NaN where that is 0/0."
    return property(get, doc=textwrap.fill(text + needs, 100))
