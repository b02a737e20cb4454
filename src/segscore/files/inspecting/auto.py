"""`--classes auto`: each value that the files hold is a class, and is named after that value."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from segscore.backends.errors.readings import (
    THRESHOLDS,
    are_grey_codes,
    holds,
    likely_void,
)
from segscore.files.channels.kinds import OF_MEASURES
from segscore.files.decoding import errors
from segscore.files.inspecting.numberings import why_no_classes
from segscore.files.inspecting.objects import likely_ids
from segscore.files.inspecting.reading.census import Census
from segscore.files.inspecting.reading.quick_count import ANY_BYTE
from segscore.files.inspecting.renumbering import StoredNumbers
from segscore.files.options import FileOptions, check_options
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, Labels
from segscore.support.errors import SEE_INSPECT, Code, InputError, Remedy

# The options that must wait until the classes are known.
_ABOUT_CLASSES = {"mean_over", "scores", *OF_MEASURES}
_SCHEME = {"labels": Code("FILE"), "classes": None}


def reading_options(keywords: Mapping[str, Any]) -> FileOptions:
    """The options for pairing and reading files whose classes are not known yet."""
    if any(keywords.get(name) is not None for name in THRESHOLDS.values()):
        two = Remedy("for a foreground and a background", {"binary": True, "classes": None})
        raise InputError("a threshold makes two classes, so there are none to find", [two])
    is_one_based = any(keywords.get(f"{side}_ids") == ONE_BASED for side in SIDES)
    if is_one_based or keywords.get("pred_axis") is not None:
        cause = "one-based ids and scores per class are not stored values, from which the classes are found"
        raise InputError(cause, [Remedy("give their number", {"classes": Code("N")})])
    reading = {name: value for name, value in keywords.items() if name not in _ABOUT_CLASSES}
    return check_options(None, None, **reading | {"classes": ANY_BYTE})


def found_classes(options: FileOptions, census: Census) -> Labels:
    """The scheme with a class for each value that is not ignored. Raises if one may be no class."""
    if ids := likely_ids(options, census.excerpts):
        top = max(max(found.numbers, default=0) for found in census.sides.values())
        as_classes = [] if ids.is_sure else [Remedy("if they are classes", {"classes": top + 1})]
        raise InputError(ids.cause, [ids.remedy("classes"), *as_classes, SEE_INSPECT])
    if cause := why_no_classes(census):
        raise InputError(cause, [SEE_INSPECT])
    held = {side: _held(side, options, census) for side in SIDES}
    values = sorted({*held["truth"], *held["pred"]})
    if void := likely_void(values):
        side = "truth" if set(void) & set(held["truth"]) else "pred"
        cause = f"the {NOUNS[side]} {holds([v for v in void if v in held[side]])}, which is probably no class"
        raise InputError(cause, [*_for_void(options, held, void), SEE_INSPECT])
    if not values:
        raise ValueError("the files hold no value that is not ignored, so there are no classes")
    _refuse_other_numbers(options, census, held)
    if values == list(range(len(values))):
        return Labels(len(values))
    index = {value: number for number, value in enumerate(values)}
    return Labels(map(str, values), truth_map=index, pred_map=index)


def _held(side: str, options: FileOptions, census: Census) -> list[int]:
    """The values of a side that are neither ignored nor without data."""
    found = census.sides[side]
    if colors := found.colors:
        cause = f"the {NOUNS[side]} has colours, such as {max(colors, key=lambda rgb: len(set(rgb)))}"
        raise InputError(cause, [Remedy("to say which class each colour is", _SCHEME), SEE_INSPECT])
    values, tags = set(found.numbers), found.tags
    if any(isinstance(value, float) for value in values - {options.nodata}):
        raise InputError(f"the {NOUNS[side]} holds fractions, which are no classes", [SEE_INSPECT])
    if options.nodata is None:
        # A tag such as 0 may be the background. As a class, it is refused until the user has said which.
        tags = {tag for tag in tags if tag == 0 or (tag > 0 and values <= {0})}
    return sorted(map(int, (values | tags) - {options.nodata, *options.labels.ignore}))


def _for_void(options: FileOptions, held: Mapping[str, Collection[int]], void: list[int]) -> list[Remedy]:
    """The ways out where some values look void."""
    values = {*held["truth"], *held["pred"]}
    remedies = [errors.as_void(options.labels, void)]
    if all(len(set(each) - {0}) <= 1 for each in held.values()) and min(void) > 0:
        remedies.insert(0, Remedy("if it is the foreground", {"binary": True, "classes": None}))
    if len(values) > 2 and are_grey_codes(values) and max(values) < 256 and min(void) > 0:
        remedies.append(Remedy("if each grey is a class", {"classes": max(values) + 1}))
    return remedies


def _refuse_other_numbers(options: FileOptions, census: Census, held: Mapping[str, Collection[int]]) -> None:
    """Refuse sides that hold the same classes under different values, which would all count as wrong."""
    truth, pred = (set(held[side]) for side in SIDES)
    by_greys = [side for side in SIDES if "palette greys" in census.sides[side].traits]
    if by_greys and truth - {0} and pred - {0} and truth.isdisjoint(pred - {0}):
        remedy = Remedy("if they only display its indices", {f"{by_greys[0]}_palette": "index"})
        raise InputError(
            f"the {NOUNS[by_greys[0]]} has a palette of greys that the other side lacks", [remedy]
        )
    void = {value for side in SIDES for value in census.sides[side].values} - truth - pred
    if renumbering := StoredNumbers(census, {*void, *options.labels.ignore}).renumbering():
        as_errors = Remedy("if those are errors of the model", {"classes": max(truth | pred) + 1})
        raise InputError(renumbering.cause, [as_errors, SEE_INSPECT])
