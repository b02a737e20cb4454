"""Values that are no class: what to say of them, and which other reading of the inputs would explain them.

A reading is offered only if it leaves no stray in what was seen of either side, and if no other reading makes
the two sides agree on more pixels. That keeps out the advice that runs but scores the wrong classes.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.lookup import lookup_of
from segscore.labels.arguments import MAX_CLASSES
from segscore.labels.dataset import ENCODINGS, Dataset
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, WHITES, Labels, one_based
from segscore.support.errors import Changes, Remedy, abridge

# Besides negative numbers, these are what datasets use for void.
_USUAL_VOID = {250, 254, 255, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1}
# More strays than this are not void, and more values than this in two classes are scores.
_MOST_VOID, MOST_LEVELS = 3, 8
# Values that differ by no more than this are numbers in a row, and not codes.
_NEAR = 8
_OVERSHOOT = 0.25
_SURVEYED = 1 << 15
# The option that gives each side a threshold.
THRESHOLDS = {"truth": "truth_threshold", "pred": "threshold"}


class Survey(NamedTuple):
    """What was seen of the inputs, for choosing between readings."""

    values: Mapping[str, Collection[Any]]  # Each side's distinct values.
    pairs: Mapping[tuple[Any, Any], int]  # How often each (truth, prediction) occurs among some pixels.
    decoded: Collection[str] = ()  # The sides that hold class indices already, as from logits or colours.

    @classmethod
    def of(cls, pairs: Mapping[tuple[Any, Any], int], decoded: Collection[str]) -> Survey:
        """The survey whose values are those of its pairs."""
        return cls({side: {pair[k] for pair in pairs} for k, side in enumerate(SIDES)}, pairs, decoded)


def count_value_pairs(
    truth: NDArray[Any], pred: NDArray[Any], void: Collection[Any]
) -> Counter[tuple[Any, Any]]:
    """How often each pair of values occurs in two vectors, apart from those whose truth is `void`."""
    (rows, row_of), (columns, column_of) = (np.unique(each, return_inverse=True) for each in (truth, pred))
    cells, counts = np.unique(row_of * len(columns) + column_of, return_counts=True)
    sides = rows[cells // max(len(columns), 1)], columns[cells % max(len(columns), 1)]
    pairs = zip(*(whole_numbers(side.tolist()) for side in sides), strict=True)
    return Counter({pair: n for pair, n in zip(pairs, counts.tolist(), strict=True) if pair[0] not in void})


def surveyed_pixels(pixels: int) -> NDArray[np.intp]:
    """Which of so many pixels a survey looks at: all of a few, or a fixed random choice."""
    if pixels <= _SURVEYED:
        return np.arange(pixels)
    return np.random.default_rng(0).integers(pixels, size=_SURVEYED)


def whole_numbers(values: Iterable[float]) -> list[Any]:
    """The values, with each whole one as an `int`."""
    return [int(value) if math.isfinite(value) and value == int(value) else value for value in values]


class _Reading(NamedTuple):
    """One way to read the stored values as classes."""

    remedy: Remedy  # The options that ask for it.
    codes: dict[str, dict[Any, int | None]]  # Each side's class for each value, or None for void.
    drops: bool = False  # Whether it takes a value for void that datasets do not commonly use so.


def holds(values: Collection[Any]) -> str:
    """The words for some stored values, as in "holds the values 7, 9"."""
    shown = [_shortened(value) if isinstance(value, float) else value for value in values]
    return f"holds the {'values' if len(values) > 1 else 'value'} {abridge(shown)}"


def _shortened(value: float) -> float:
    """To seven digits, unless that would hide the fraction."""
    rounded = float(f"{value:.7g}")
    return value if rounded.is_integer() else rounded


def marks_void(values: Collection[Any]) -> str:
    """The words for ignoring some stored values, as in "254, 255 mark void"."""
    return f"{abridge(sorted(values))} {'marks' if len(values) == 1 else 'mark'} void"


def stray_cause(labels: Labels, dataset: Dataset | None, side: str, values: Collection[Any]) -> str:
    """Why these values cannot be counted. It follows the name of the input."""
    if any(isinstance(value, float) for value in values):
        return f"{holds(values)}, but labels must be whole numbers"
    ids = getattr(labels, f"{side}_ids")
    if dataset:
        return f"{holds(values)}, which the {ids} ids of {labels.preset or 'the labels file'} do not include"
    if ids == ONE_BASED:
        return f"{holds(values)}, but the classes are 1 to {len(labels)}"
    if getattr(labels, f"{side}_map") is not None:
        return f"{holds(values)}, which {side}_map does not list"
    return f"{holds(values)}, but the classes are 0 to {len(labels) - 1}"


def likely_readings(labels: Labels, dataset: Dataset | None, survey: Survey) -> list[Remedy]:
    """The readings that best explain the strays, as remedies with the options of `evaluate`.

    A threshold of 0 stands for a mask of two values, or for a side that `holds_ids`.
    """
    if any(isinstance(value, float) for values in survey.values.values() for value in values):
        return []
    candidates = _encodings(labels, dataset, survey) if dataset else _numberings(labels, survey)
    readings: list[_Reading] = []
    for reading in filter(None, itertools.chain(_thresholds(labels, survey), candidates)):
        if reading.remedy.options and all(reading.codes != other.codes for other in readings):
            readings.append(reading)
    partners = _partners(labels, survey)
    if _renumbered(labels, survey):
        readings = [each for each in readings if _undoes_renumbering(each, survey, partners)]
    readings = [each for each in readings if not _is_far_fetched(labels, survey, each)]
    agreed = max((_agreement(each, survey.pairs) for each in readings), default=0)
    if 2 * agreed > max((_scored(each, survey) for each in readings), default=0):
        return [each.remedy for each in readings if _agreement(each, survey.pairs) == agreed]
    most = max((_agreement(each, partners) for each in readings), default=0)
    if 2 * most > len(partners) > 1:
        readings = [each for each in readings if _agreement(each, partners) == most]
    # The prediction is too poor to tell these apart, so all are named that change no more than they must.
    if dataset:
        readings = [each for each in readings if not each.drops] or readings
    changes = [each.remedy.options.keys() for each in readings]
    return [each.remedy for each in readings if not any(c < each.remedy.options.keys() for c in changes)]


def _is_far_fetched(labels: Labels, survey: Survey, reading: _Reading) -> bool:
    """Whether a reading of sparse values, as 0, 128 and 255, keeps one class or adds many unused ones."""
    if reading.drops and len(labels) > 2:
        sides = reading.codes.values()
        return any(len(codes) > 2 and len(set(codes.values()) - {None}) < 2 for codes in sides)
    classes = reading.remedy.options.get("classes", 0)
    return bool(classes > 2 * len(labels) + 8 and classes - 1 not in survey.values["pred"])


def _agreement(reading: _Reading, pairs: Mapping[tuple[Any, Any], int]) -> int:
    """How many of these pixels have the same class on both sides under a reading."""
    truth, pred = (reading.codes[side] for side in SIDES)
    return sum(count for (t, p), count in pairs.items() if truth[t] is not None and truth[t] == pred[p])


def _partners(labels: Labels, survey: Survey) -> dict[tuple[Any, Any], int]:
    """The pairs of values that lie most on each other, and more than by chance. Each counts as 1."""
    pairs = Counter({p: n for p, n in survey.pairs.items() if not any(looks_void(labels, v) for v in p)})
    rows: Counter[Any] = Counter()
    columns: Counter[Any] = Counter()
    best = []
    for (t, p), count in pairs.most_common():
        if t not in rows and p not in columns:
            best.append((t, p))
        rows[t] += count
        columns[p] += count
    total = pairs.total()
    return {(t, p): 1 for t, p in best if pairs[t, p] / rows[t] > min(1.5 * columns[p] / total, 0.75)}


def _scored(reading: _Reading, survey: Survey) -> int:
    """How many of the surveyed pixels a reading scores."""
    return sum(count for (t, _), count in survey.pairs.items() if reading.codes["truth"][t] is not None)


def _renumbered(labels: Labels, survey: Survey) -> bool:
    """Whether each side has as many values as there are classes, but some class has another on each."""
    truth, pred = ({v for v in survey.values[side] if not looks_void(labels, v)} for side in SIDES)
    if len(truth) != len(labels) or labels.truth_map is not None:
        return False
    for value in truth - pred:
        predicted = Counter({p: count for (t, p), count in survey.pairs.items() if t == value})
        if predicted and predicted.most_common(1)[0][0] in pred - truth:
            return True
    return False


def _undoes_renumbering(reading: _Reading, survey: Survey, partners: Mapping[tuple[Any, Any], int]) -> bool:
    """Whether a reading joins most partners, and all those whose value in the truth is never predicted."""
    moved = {(t, p): 1 for t, p in partners if t not in survey.values["pred"]}
    return (
        not {"truth_ids", "pred_ids", *THRESHOLDS.values()}.isdisjoint(reading.remedy.options)
        and _agreement(reading, moved) == len(moved)
        and 2 * _agreement(reading, partners) >= len(partners)
    )


def looks_void(labels: Labels, value: Any) -> bool:
    """Whether a value is ignored already, or is one that datasets commonly use for void."""
    is_usual = value in _USUAL_VOID and value > len(labels)
    return value is None or value in labels.ignore or value < 0 or is_usual


def likely_void(values: Collection[Any]) -> list[Any]:
    """Of all the values in some data, those that are negative, or are usual for void and lie apart."""
    others = [value for value in values if value not in _USUAL_VOID]
    apart = (v for v in _USUAL_VOID if v in values and not any(abs(v - each) <= _NEAR for each in others))
    return sorted({*apart, *(value for value in values if value < 0)})


def are_grey_codes(values: Collection[Any]) -> bool:
    """Whether values lie as far apart as greys that were chosen for the eye. White may then be a class."""
    return all(high - low > _NEAR for low, high in itertools.pairwise(sorted(values)))


def threshold_for(values: Collection[float]) -> float:
    """The middle of the unit that some scores are in: logits, fractions, 8 bits or 16 bits."""
    # Cubic resizing takes fractions a little past 0 and 1.
    if min(values) < 0 and not (min(values) > -_OVERSHOOT and 0.5 < max(values) < 1 + _OVERSHOOT):
        return 0
    return 0.5 if max(values) < 1 + _OVERSHOOT else 127 if max(values) < 2**8 else 2**15 - 1


def are_no_scores(side: str, values: Collection[float], ignored: Collection[int] = ()) -> bool:
    """Whether some positive whole numbers are unlike scores, and so may be the ids of objects.

    Scores reach past the middle of their unit, and soft truth reaches white.
    """
    kept = set(values).difference(ignored)
    return max(kept) <= threshold_for(kept) or (side == "truth" and max(values) not in WHITES)


def holds_ids(labels: Labels, survey: Survey, side: str) -> bool:
    """For two classes: whether a side has many values, which are more likely ids than scores."""
    values = _levels(labels, survey, side)
    if not values or are_no_scores(side, set(survey.values[side]) - {0}, labels.ignore):
        return bool(values)
    if side == "truth":
        return False
    # Low scores lie mostly on the background, and low ids on the foreground like any others.
    middle = threshold_for(values)
    low = Counter({(t, p): count for (t, p), count in survey.pairs.items() if p in values and p <= middle})
    on_foreground = sum(count for (t, _), count in low.items() if t)
    is_sharp = not _levels(labels, survey, "truth")
    return on_foreground > 0.9 * low.total() if is_sharp else holds_ids(labels, survey, "truth")


def _levels(labels: Labels, survey: Survey, side: str) -> set[int]:
    """A side's values above 0, if they are too many for a mask of two classes; or else none."""
    values = set(survey.values[side]) - {0, *labels.ignore}
    is_stored = len(labels) == 2 and side not in survey.decoded
    return values if is_stored and len(values) > MOST_LEVELS and min(values) > 0 else set()


def _encodings(labels: Labels, dataset: Dataset, survey: Survey) -> Iterator[_Reading | None]:
    """A dataset's raw ids or its indices on each side, the given ones first."""
    given = {side: getattr(labels, f"{side}_ids") for side in SIDES}
    # A model's label list does not say whether the truth on disk has 0 for void and the classes from 1.
    known = ENCODINGS if labels.preset else (*ENCODINGS, ONE_BASED)
    choices = [dict.fromkeys([given[side], *(() if side in survey.decoded else known)]) for side in SIDES]
    for truth, pred in itertools.product(*choices):
        if truth in known and pred in known:
            chosen = {"truth": truth, "pred": pred}
            changed = {side: ids for side, ids in chosen.items() if ids != given[side]}
            words = [f"the {NOUNS[side]} holds {ids} ids" for side, ids in changed.items()]
            scheme = dataset.labels(truth, pred).replace(ignore=labels.ignore)
            yield _reading(scheme, survey, words, {f"{side}_ids": ids for side, ids in changed.items()})


def _numberings(labels: Labels, survey: Survey) -> Iterator[_Reading | None]:
    """More classes, void values, or classes that are numbered from 1."""
    stored = [side for side in SIDES if side not in survey.decoded and getattr(labels, f"{side}_map") is None]
    if len(stored) == len(SIDES) and not (labels.colors or labels.groups or labels.mean_over):
        found = {value for side in SIDES for value in survey.values[side]} - set(labels.ignore)
        classes = {value for value in found if not looks_void(labels, value)}
        # Sparse codes, such as 0, 128 and 255, may include a value that is usually void.
        for top in {max(classes, default=0), max(found, default=0) if len(found) <= len(labels) else 0}:
            if len(labels) <= max(classes, default=0) <= top < MAX_CLASSES:
                words = [f"the classes are 0 to {top}"]
                yield _reading(Labels(top + 1, labels.ignore), survey, words, {"classes": top + 1})
    yield _reading(labels, survey, [], {})
    for sides in (["truth"], ["pred"], SIDES):
        if set(sides) <= set(stored) and any(len(labels) in survey.values[side] for side in sides):
            scheme = labels
            for side in sides:
                scheme = one_based(scheme, side)
            who = "both sides number" if len(sides) > 1 else f"only the {NOUNS[sides[0]]} numbers"
            options = {f"{side}_ids": ONE_BASED for side in sides}
            yield _reading(scheme, survey, [f"{who} the classes from 1"], options, usual_void_only=True)


def _thresholds(labels: Labels, survey: Survey) -> Iterator[_Reading | None]:
    """Two classes, where a side holds 0 and one other value, or holds scores or ids."""
    if len(labels) != 2 or labels.truth_map is not None or labels.pred_map is not None:
        return
    thresholds: dict[str, float] = {}
    words = []
    for side in (side for side in SIDES if side not in survey.decoded):
        values = set(survey.values[side]) - {0, *labels.ignore}
        marks = {value for value in values if not looks_void(labels, value)} or values
        if holds_ids(labels, survey, side):
            thresholds[side] = 0
            words.append(f"the {NOUNS[side]} holds ids of objects")
        elif _levels(labels, survey, side):
            thresholds[side] = threshold_for(values)
            words.append(f"the {NOUNS[side]} holds scores")
        elif len(marks) == 1 and min(marks) > 1:
            thresholds[side] = 0
            words.append(f"the {NOUNS[side]}'s foreground is not 1")
    options = {THRESHOLDS[side]: thresholds[side] for side in SIDES if side in thresholds}
    yield _reading(labels, survey, words, options, usual_void_only=True, thresholds=thresholds)


def _stays_void(
    labels: Labels, survey: Survey, side: str, value: Any, thresholds: Mapping[str, float]
) -> bool:
    """Under a threshold, whether a value is ignored, or looks void beside the foreground of a mask."""
    if value in labels.ignore or not looks_void(labels, value) or thresholds[side]:
        return value in labels.ignore
    if holds_ids(labels, survey, side):  # Among ids in a row, 255 is one more.
        return value in likely_void(survey.values[side])
    return any(each and not looks_void(labels, each) for each in survey.values[side])


def _reading(
    labels: Labels,
    survey: Survey,
    words: list[str],
    options: Changes,
    usual_void_only: bool = False,
    thresholds: Mapping[str, float] | None = None,
) -> _Reading | None:
    """The reading by these labels, with the values that they leave over as void; None if they are many."""
    lookup = lookup_of(labels)
    codes: dict[str, dict[Any, int | None]] = {}
    void = set()
    for side in SIDES:
        codes[side] = {}
        for value in survey.values[side]:
            code = value if side in survey.decoded or value is None else getattr(lookup, side).code(value)
            if thresholds and side in thresholds and not _stays_void(labels, survey, side, value, thresholds):
                code = int(value > thresholds[side])
            if code is not None and code > lookup.ignored:
                void.add(value)
            codes[side][value] = None if code is None or code >= lookup.classes else code
    unusual = [value for value in void if not looks_void(labels, value)]
    if len(void) > _MOST_VOID or (unusual and usual_void_only):
        return None
    if void:
        if "truth" not in survey.decoded:  # The truth's ignored values are dropped even if they are classes.
            codes["truth"] |= dict.fromkeys(void.intersection(codes["truth"]))
        words = [*words, marks_void(void)]
        options = {**options, "ignore": sorted(void.union(labels.ignore))}
    return _Reading(Remedy(f"if {' and '.join(words)}", options), codes, bool(unusual))
