"""Errors about what a file holds, with the options that would read it. A cause follows the file's name."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

from segscore.backends.errors.readings import (
    THRESHOLDS,
    Survey,
    holds,
    holds_ids,
    likely_readings,
    marks_void,
    stray_cause,
    threshold_for,
)
from segscore.files.formats.layers import SEE_MULTILABEL
from segscore.files.objects.choices import as_instances
from segscore.files.options import FileOptions
from segscore.labels.arguments import Color
from segscore.labels.scheme import NOUNS, SIDES, WHITES, Labels
from segscore.support.errors import SEE_INSPECT, Code, InputError, Remedy, abridge, in_context

_OWN_SCHEME = {"labels": Code("FILE")}
_NAN = Remedy("if NaN marks pixels with no data", {"nodata": "nan"})


def about(side: str, path: object, error: ValueError) -> InputError:
    """The error, with the name of its file in front, and a pointer to `inspect` behind."""
    named = in_context(f"the {NOUNS[side]} {path} ", error)
    return InputError(named.cause, [*named.remedies, SEE_INSPECT])


def stray_values(side: str, options: FileOptions, values: Sequence[float], survey: Survey) -> InputError:
    """For stored values that are no class."""
    labels = options.labels
    cause = stray_cause(labels, options.dataset, side, values)
    if any(isinstance(value, float) for value in values):
        return InputError(cause, for_fractions(side, options, values))
    if options.reads_colors(side) and all(labels.colors.get((v, v, v)) is not None for v in map(int, values)):
        return InputError(cause, [Remedy("as greys these are colours of classes, so save the mask as RGB")])
    readings = [
        _for_files(options, each, survey) for each in likely_readings(labels, options.dataset, survey)
    ]
    own = Remedy("to say which class each value is", _OWN_SCHEME | _without_source(options, "labels"))
    of_ids = [as_instances(options.source)] if holds_ids(labels, survey, "truth") else []
    return InputError(cause, [*of_ids, *(readings or [own])])


def as_void(labels: Labels, values: Sequence[Any]) -> Remedy:
    """The remedy that ignores these stored values too."""
    return Remedy(f"if {marks_void(values)}", {"ignore": sorted([*labels.ignore, *values])})


def not_a_number() -> InputError:
    return InputError(holds([math.nan]), [_NAN])


def for_fractions(side: str, options: FileOptions, values: Sequence[float]) -> list[Remedy]:
    """The remedies for a file whose values are not whole numbers."""
    if any(math.isnan(value) for value in values):
        return [_NAN]
    if len(options.labels) > 2:
        return [Remedy("save the argmax of scores, and resize masks with nearest neighbours")]
    return [Remedy("if it holds scores", {THRESHOLDS[side]: threshold_for(values)})]


def _for_files(options: FileOptions, remedy: Remedy, survey: Survey) -> Remedy:
    changes = dict(remedy.options)
    sides = (side for side in SIDES if not holds_ids(options.labels, survey, side))
    masks = [THRESHOLDS[side] for side in sides if changes.get(THRESHOLDS[side]) == 0]
    if masks and "ignore" not in changes and not set(options.labels.ignore) & set(WHITES):
        changes = {"binary": True} | {k: v for k, v in changes.items() if k not in masks}
        changes |= _without_source(options, "binary")
    elif "classes" in changes:
        changes |= _without_source(options, "classes")
    elif len(options.labels) == 2 and not options.dataset:
        # The ids are named, or else the next error would ask whether void is the foreground.
        for side in set(SIDES).difference(survey.decoded):
            whites = set(changes.get("ignore", ())) & set(WHITES) & set(survey.values[side])
            if whites and 1 not in survey.values[side] and THRESHOLDS[side] not in changes:
                changes.setdefault(f"{side}_ids", "index")
    return Remedy(remedy.words, changes)


def _without_source(options: FileOptions, source: str) -> dict[str, Any]:
    """The option to leave out when another one gives the classes."""
    return {} if options.source == source else {options.source: None}


def foreground_is_ignored(side: str, options: FileOptions, value: int) -> InputError:
    """For two classes, where a side shows no foreground but holds an ignored value."""
    rest = [each for each in options.labels.ignore if each != value]
    foreground: dict[str, Any] = {"threshold": 0}
    if side == "truth":
        foreground = _as_binary(side, options) | {"ignore": rest or None}
    return InputError(
        f"holds {value}, which is ignored, and no {NOUNS[side]} holds another foreground",
        [
            Remedy(f"if {value} is the foreground", foreground),
            Remedy("if it marks void", {f"{side}_ids": "index"}),
        ],
    )


def foreground_is_nodata(side: str, options: FileOptions, value: float) -> InputError:
    """The same for a value that a file is tagged with."""
    return InputError(
        f"is tagged with the nodata value {value:g}, and no {NOUNS[side]} holds another foreground",
        [
            Remedy(f"if {value:g} is the foreground", _as_binary(side, options) | {"nodata": "none"}),
            Remedy("if it marks no data", {"nodata": int(value)}),
        ],
    )


def _as_binary(side: str, options: FileOptions) -> dict[str, Any]:
    return {} if options.binary or side in options.thresholds else {"binary": True, options.source: None}


def unknown_colors(
    side: str, options: FileOptions, colors: Sequence[Color], share: float, grey: bool
) -> InputError:
    """`share` of the pixels have these colours, and `grey` says that the file has no others than greys."""
    cause = f"has the colour{'s' * (len(colors) > 1)} {abridge(colors)}, which no class has"
    if grey:
        return InputError(
            f"{cause}, and is all grey", _encodings(side, options, {red for red, _, _ in colors})
        )
    if all(color[::-1] in options.labels.colors for color in colors):
        return InputError(cause, [Remedy("it looks saved in BGR order, as OpenCV does; save it as RGB")])
    if share > 0.75:
        return InputError(cause, [Remedy("check that it is a mask in these colours, and no photograph")])
    return InputError(cause, [Remedy("if they are stray or smoothed pixels", {"unknown_colors": "void"})])


def _encodings(side: str, options: FileOptions, values: Collection[int] = ()) -> list[Remedy]:
    """The ids that a side could have, if it holds these values."""
    if options.dataset is None:
        return [Remedy("if it holds ids", {f"{side}_ids": getattr(options.labels, f"{side}_ids")})]
    words = {
        "index": f"if it holds the indices 0 to {len(options.labels) - 1}",
        "raw": "if it holds the dataset's own ids",
    }
    tables = {ids: getattr(options.dataset.labels(ids, ids), f"{side}_map") or {} for ids in words}
    fitting = [ids for ids in words if all(value in tables[ids] for value in values)]
    return [Remedy(words[ids], {f"{side}_ids": ids}) for ids in fitting]


def not_grey(side: str, options: FileOptions, color: tuple[int, ...]) -> InputError:
    cause = f"has colours, such as {color}"
    if options.channels:
        return InputError(f"{cause}, but the mask or the scores of one class are read from grey values")
    own = Remedy("to say which class each colour is", _OWN_SCHEME | _without_source(options, "labels"))
    if side in options.thresholds or options.binary:
        return InputError(f"{cause}, but two classes are read from grey values", [own])
    if options.labels.colors:
        return InputError(
            f"{cause}, but is said to hold ids", [Remedy("to read colours", {f"{side}_ids": None})]
        )
    return InputError(f"{cause}, but there is no colour table", [own])


def lossy(side: str, options: FileOptions, compression: str) -> InputError:
    remedies = [Remedy("save the original as PNG")]
    if side != "mask" and len(options.labels) == 2:
        remedies.append(Remedy("if it is black and white", {THRESHOLDS[side]: 127}))
    return InputError(f"is {compression}, whose lossy compression changes values near edges", remedies)


def ids_unknown(options: FileOptions, values: Collection[int]) -> InputError:
    return InputError(
        f"holds ids, and the raw ids of {options.labels.preset or 'the labels file'} overlap its class "
        "indices, so a wrong guess would pass unseen",
        _encodings("pred", options, values) or _encodings("pred", options),
    )


def nodata_is_a_class(options: FileOptions, value: int, name: str, can_ignore: bool) -> InputError:
    remedies = [Remedy("to score those pixels", {"nodata": "none"})]
    if can_ignore:
        remedies.append(Remedy("to drop them", {"ignore": sorted([*options.labels.ignore, value])}))
    return InputError(f"is tagged with the nodata value {value}, which is also the class {name!r}", remedies)


def one_hot(truth: str, pred: str, axis: int) -> InputError:
    return InputError(
        f"the truth {truth} and the prediction {pred} are one-hot along axis {axis}, and so hold no labels",
        [
            Remedy("save their argmax along that axis"),
            SEE_MULTILABEL,
            Remedy("if they are labels", {"truth_ids": "index"}),
        ],
    )
