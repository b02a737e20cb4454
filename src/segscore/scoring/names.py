"""How users reach a score of the catalogue: as an attribute of a result, or by a name with prefixes."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from segscore.backends.form import Form, Kind
from segscore.report.text import Shown
from segscore.scoring.catalogue import CATALOGUE, OF_BINS, PER_CLASS, Score, class_mean
from segscore.support.arrays import Array
from segscore.support.errors import InputError, Remedy

Result = TypeVar("Result", bound=type)

# What a report shows unless it is told otherwise. The CSV always has the same columns.
COLUMNS = ("iou", "dice", "precision", "recall")
_HEADLINES = ("miou", "mean_dice", "mean_accuracy", "pixel_accuracy", "fw_iou", "kappa", "mcc")
_CHANNEL_HEADLINES = ("miou", "mean_dice", "micro_iou", "micro_dice")
_SAMPLE_MEANS = ("sample_miou", "sample_mean_dice")

_BINNED = {name: score for scores in OF_BINS.values() for name, score in scores.items()}

_DOCS = {
    "per class": "{title} of each {each}: {definition}.",
    "class mean": "{title}: the mean over the classes of {definition}. It follows `absent` and `mean_over`.",
    "micro average": "{title}: {definition}, with the counts of the classes in `mean_over` added up first.",
    "overall": "{title}: {definition}.",
}


class ScoreName(NamedTuple):
    """A score by name, after an optional "group_" and then an optional "sample_".

    "sample_mean_dice" averages each sample's classes first. "mean_sample_dice" is the mean of "sample_dice",
    and so averages each class's samples first.
    """

    score: Score
    of_groups: bool = False
    per_sample: bool = False
    samples_first: bool = False

    @classmethod
    def parse(cls, name: str) -> ScoreName:
        """Raises unless the name is that of a score, with prefixes that it may have."""
        if str(name) in _BINNED:
            raise _of_other_counts(name, "these counts")
        rest = str(name).removeprefix("group_")
        if rest.startswith("mean_sample_") and (behind := PER_CLASS.get(rest.removeprefix("mean_sample_"))):
            return cls(class_mean(behind), rest != name, True, True)
        bare = rest.removeprefix("sample_")
        score = CATALOGUE.get(bare)
        if (
            score is None
            or (bare != name and score.kind not in ("per class", "class mean"))
            or (rest != name and score.among)
        ):
            prefixed = [each for each in CATALOGUE if CATALOGUE[each].kind in ("per class", "class mean")]
            from difflib import get_close_matches

            guess = "".join(f"; did you mean {each}?" for each in get_close_matches(str(name), CATALOGUE, 1))
            raise ValueError(
                f"there is no score named {name!r}{guess or '.'} The scores are {', '.join(prefixed)}, "
                "each of which may follow sample_, group_ or group_sample_; mean_sample_dice and its kin; "
                f"and {', '.join(each for each in CATALOGUE if each not in prefixed)}. "
                f"Soft predictions have {', '.join(_BINNED)}"
            )
        return cls(score, of_groups=rest != name, per_sample=bare != rest or not score.is_pooled)

    @classmethod
    def parse_any(cls, name: str) -> ScoreName:
        """`parse`, which takes the scores of binned tables too. Those have no prefixes."""
        return cls(_BINNED[name]) if str(name) in _BINNED else cls.parse(name)

    @property
    def name(self) -> str:
        group = "group_" * self.of_groups
        if self.samples_first:
            return f"{group}mean_sample_{self.per_class.name}"
        return group + "sample_" * self.per_sample + self.score.name

    @property
    def title(self) -> str:
        group = "group " * self.of_groups
        if self.samples_first:
            return f"{group}mean per-case {self.per_class.title}"
        return group + "per-sample " * self.per_sample + self.score.title

    @property
    def class_title(self) -> str:
        """The title of one class's or group's part in this mean."""
        return "per-case " * self.per_sample + self.per_class.title

    @property
    def per_class(self) -> Score:
        """The per-class score behind this one; IoU where it has none of its own."""
        scores = *PER_CLASS.values(), *_BINNED.values()
        return next((each for each in scores if each.formula is self.score.formula), PER_CLASS["iou"])

    @property
    def headline(self) -> ScoreName:
        """The score itself if it is one number, and otherwise the mean of its classes' values."""
        if self.score.kind != "per class":
            return self
        return self._replace(score=class_mean(self.score), samples_first=self.per_sample)


def table_of(name: str) -> Kind:
    """The kind of table that a score comes from. Channels have the scores of a matrix."""
    return "curves" if name in OF_BINS["Curves"] else "calibration" if name in _BINNED else "matrix"


def by_kind(names: Iterable[str]) -> dict[Kind, list[str]]:
    """Some names of scores, by `table_of`."""
    kinds: dict[Kind, list[str]] = {}
    for name in names:
        kinds.setdefault(table_of(name), []).append(name)
    return kinds


def form_with(name: str, forms: Sequence[Form]) -> Form:
    """The one of a run's tables that gives a score. Raises if none does."""
    for form in forms:
        if table_of(name) == (form.kind if form.bins else "matrix"):
            return form
    raise _of_other_counts(name, forms[0].description)


def _of_other_counts(name: str, counts: str) -> InputError:
    source = next((kind for kind, scores in OF_BINS.items() if name in scores), None)
    masks = "masks, which soft predictions give at a threshold"
    what = f"{source}, which ranks soft predictions" if source else masks
    return InputError(
        f"{name} is a score of {what}, and not of {counts}",
        [Remedy(f"count again for it, as `segscore eval --scores {name}` does")],
    )


def shown(
    asked: Sequence[str] = (), measured: Sequence[str] = (), per_case: bool = False, of_channels: bool = False
) -> Shown:
    """What a report shows: the `asked` scores, or else the usual ones and the `measured` ones.

    The per-case table has every per-class score among those, once one is per sample, or with `per_case`.
    """
    names = list(map(ScoreName.parse, asked or measured))
    columns = [each.score for each in names if each.score.kind == "per class" and not each.per_sample]
    usual = () if asked and columns else COLUMNS
    pooled = [each.score for each in names if each.score.kind != "per class" and not each.per_sample]
    cases = [
        each.per_class for each in names if each.per_sample or (asked and each.score.kind == "per class")
    ]
    if not (per_case or any(each.per_sample for each in names)):
        cases = []
    elif not (asked and cases):
        cases.insert(0, PER_CLASS["dice"])
    headlines = [score.name for score in [*map(class_mean, columns), *pooled]]
    headlines += [name for name in measured if "mean_pq" in headlines and CATALOGUE[name].among]
    return Shown(
        columns=_titles([*usual, *(score.name for score in columns)]),
        headlines=_titles([*(_CHANNEL_HEADLINES if of_channels else _HEADLINES), *headlines]),
        subset_headlines=list(dict.fromkeys(["miou", *headlines])),
        group_means=list(dict.fromkeys(["miou", *(class_mean(score).name for score in columns)])),
        sample_columns={score.name: score.title for score in cases},
        sample_means=_titles([*_SAMPLE_MEANS, *(f"sample_{class_mean(score).name}" for score in cases)]),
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
