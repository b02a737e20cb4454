"""From the keywords of `evaluate` to the options and the pairs of a run of channels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from segscore.backends.errors.readings import THRESHOLDS
from segscore.backends.form import CONFIDENCE_BINS, Form, Kind, form_of
from segscore.files.channels.kinds import OF_MEASURES, refuse_other_options
from segscore.files.channels.layout import VOID, Channels, Holding
from segscore.files.channels.stacks import Stack, open_stack
from segscore.files.formats.image import Buffer
from segscore.files.formats.readers import guarded
from segscore.files.formats.tiff.rasters import Session
from segscore.files.objects.choices import CLASS_OPTIONS
from segscore.files.options import (
    BINARY_CLASSES,
    ChooseMeans,
    FileOptions,
    check_options,
    ignored_of,
    is_auto,
    thresholds_of,
)
from segscore.files.pairing.pairs import Pair, Pairing
from segscore.files.pairing.structures import (
    Structures,
    find_structures,
    pair_channels,
    pair_samples,
    sides_with_structures,
)
from segscore.labels.channels import channel_labels
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, Labels
from segscore.scoring.means import mean_classes
from segscore.support.errors import InputError, Remedy, abridge

# These are about one channel, and would be refused beside many classes.
_OF_A_CHANNEL = dict.fromkeys([*THRESHOLDS.values(), "truth_axis", "pred_axis"])


class ChannelRun(NamedTuple):
    """A run of channels, ready to be counted."""

    options: FileOptions
    samples: Pairing  # One pair for each sample.
    channels: Pairing  # One for each channel of each sample.


def plan_run(kind: Kind, given: Mapping[str, Any], choose_means: ChooseMeans | None) -> ChannelRun:
    """Pair the files, and look at the first sample to see how each side holds its classes."""
    refuse_other_options(kind, given)
    keywords = {**given, **_OF_A_CHANNEL, "scores": given["scores"] if kind == "channels" else ()}
    if is_auto(keywords["classes"]):
        keywords["classes"] = None
    has_classes = any(keywords[name] not in (None, False) for name in CLASS_OPTIONS)
    finds_classes = not has_classes and bool(given["multilabel"] or sides_with_structures(given))
    # The classes may yet have to be found, and so the means and the measures wait.
    reading = {
        name: keywords[name] for name in keywords if name.startswith((*NOUNS, "align", *CLASS_OPTIONS))
    }
    early = check_options(None, None, **reading | ({"classes": 2} if finds_classes else {}))
    names = early.labels.names if has_classes else None
    found: dict[str, Structures] = {}
    for side in sides_with_structures(given):
        found[side] = find_structures(side, given, names)
        names = names or tuple(found[side].classes)
    samples = pair_samples(early, given, found)
    first = samples.predicted[0]
    holdings = _holdings(kind, given, early, first, found)
    axes = _axes(given, early, first, holdings, len(names) if names else None)
    if finds_classes:
        keywords["classes"] = _found_classes(early, first, holdings, axes, found)

    if holdings["truth"] != "map":  # What is ignored is then a value of the masks, and no class.
        keywords["ignore"] = ()
    unmeasured = check_options(choose_means, **keywords | dict.fromkeys([*OF_MEASURES, "scores"]))
    counted, means = _counted(unmeasured, holdings, found), unmeasured.labels.mean_over
    if len(counted) < len(unmeasured.labels) and kind == "channels":  # Measures go by the means.
        means = tuple(sorted(set(counted).intersection(mean_classes(unmeasured.labels, None))))
    scheme = _measured(keywords | {"mean_over": means})
    own = () if holdings["truth"] == "map" else _ignored_values(given)
    labels, form = _result(kind, scheme.labels, counted, holdings, own)
    channels = Channels(
        labels, form, scheme, counted, holdings, axes, given["missing"] == "empty", finds_classes
    )
    by_channel = {channel: scheme.labels.names[channel] for channel in counted}
    samples, pairs = pair_channels(samples, found, by_channel, given)
    if form.bins and (bare := [pair for pair in pairs.pairs if pair.is_missing or "pred" in pair.empty]):
        cause = f"the truth {bare[0].truth} has no prediction, and an empty one has no scores to rank"
        raise InputError(cause, [Remedy("to leave such samples out", {"missing": "skip"})])
    return ChannelRun(_of_one_channel(channels, given, own), samples, pairs)


def _measured(keywords: Mapping[str, Any]) -> FileOptions:
    """The options with their measures. Raises for one that needs the ids of objects."""
    try:
        options = check_options(None, None, **keywords)
        if not options.object_ids:
            return options
    except InputError as error:
        if not any("components" in remedy.options for remedy in error.remedies):
            raise
    remedy = Remedy("if the objects are the connected components of each", {"components": True})
    raise InputError("the scores need objects, and masks of one class each have no ids for them", [remedy])


def _stack(options: FileOptions, pair: Pair, side: str) -> Stack:
    """A side's file, of which only the shape and the names are of use."""
    path = pair.path(side)
    with Session() as session, ExitStack() as opened:
        return guarded(NOUNS[side], path, open_stack, path, Buffer(), session, options.choices[side], opened)


def _holdings(
    kind: Kind, given: Mapping[str, Any], options: FileOptions, first: Pair, found: Mapping[str, Structures]
) -> dict[str, Holding]:
    """How each side holds its classes."""
    is_multilabel = given["multilabel"]
    holdings: dict[str, Holding] = dict.fromkeys(SIDES, "stack")
    if found:
        holdings = dict.fromkeys(SIDES, "files")
        for side in set(SIDES).difference(found):
            own, other = (_stack(options, first, each) for each in (side, *found))
            ranks = [sum(length > 1 for length in each.shape) - each.has_colors for each in (own, other)]
            is_stack = ranks[0] > ranks[1] or own.has_segments or (own.has_colors and is_multilabel)
            is_labels = not is_stack and (side == "truth" or kind == "channels")
            holdings[side] = "map" if is_labels else "stack"
    elif not is_multilabel:
        has_two = len(options.labels) == 2
        is_binary = options.binary or (has_two and given["truth_threshold"] is not None)
        holdings["truth"] = "foreground" if is_binary else "map"
        holdings["pred"] = "foreground" if has_two and given["pred_axis"] is None else "stack"
    if options.binary and holdings["truth"] != "foreground":
        remedy = Remedy("to take the classes from the files", {"binary": None})
        raise InputError("each channel is a binary mask already, and the classes are the channels", [remedy])
    if kind == "calibration" and holdings["pred"] == "files":
        raise ValueError("ece needs the probabilities of all classes in one file, along an axis")
    if kind == "calibration" and holdings["truth"] in ("files", "stack"):
        raise ValueError("ece needs one class per pixel, and so a truth that is a label map")
    for side, holding in holdings.items():
        if holding == "map" and given[THRESHOLDS[side]] is not None:
            raise ValueError(f"the {NOUNS[side]} {first.path(side)} is a label map, which takes no threshold")
    return holdings


def _axes(
    given: Mapping[str, Any],
    options: FileOptions,
    first: Pair,
    holdings: Mapping[str, Holding],
    count: int | None,
) -> dict[str, int]:
    """The user's axes of the channels. Raises if the first sample has none, or leaves a choice."""
    axes = {side: given[f"{side}_axis"] for side in SIDES if given[f"{side}_axis"] is not None}
    stacks = {side: _stack(options, first, side) for side in SIDES if holdings[side] == "stack"}
    if unused := [side for side in axes if side not in stacks]:
        raise ValueError(f"the {NOUNS[unused[0]]} {first.path(unused[0])} has no axis of channels to choose")
    are_alike = len(stacks) == 2 and stacks["truth"].shape == stacks["pred"].shape
    if are_alike and len(axes) == 1:
        axes = dict.fromkeys(SIDES, *axes.values())
    for side, stack in stacks.items():
        if not stack.has_segments:
            sides = SIDES if are_alike else ()
            axis = guarded(NOUNS[side], first.path(side), stack.axis_of, side, count, axes.get(side), sides)
            count = stack.shape[axis]
    return axes


def _found_classes(
    options: FileOptions,
    first: Pair,
    holdings: Mapping[str, Holding],
    axes: Mapping[str, int],
    found: Mapping[str, Structures],
) -> int | list[str]:
    """The classes that the truth's files name, or else their number."""
    if len(found) == 2:
        return found["truth"].classes
    stack = _stack(options, first, "truth" if "truth" not in found else "pred")
    are_named = all(stack.names) and len(set(stack.names)) == len(stack.names) > 0
    if found and not are_named:
        [(side, own)] = found.items()
        other = "truth" if side == "pred" else "pred"
        order = "the values 0, 1, 2... of its label map" if holdings[other] == "map" else "its channels"
        raise ValueError(
            f"the {NOUNS[side]} has files for {abridge(own.classes)}, but nothing says where the "
            f"{NOUNS[other]} has those; name the classes in the order of {order}, or give a label list"
        )
    if are_named:
        return found["truth"].classes if "truth" in found and stack.has_segments else list(stack.names)
    return stack.shape[stack.axis_of("truth", None, axes.get("truth"))]


def _counted(
    scheme: FileOptions, holdings: Mapping[str, Holding], found: Mapping[str, Structures]
) -> tuple[int, ...]:
    """The channels to count. A label map's background, and classes outside the means, need no files."""
    labels = scheme.labels
    if "foreground" in holdings.values():
        return (1,)
    maps = [side for side in SIDES if holdings[side] == "map"]
    if not (maps and found):
        return tuple(range(len(labels)))
    [side], [(other, own)] = maps, found.items()
    counted = tuple(k for k, name in enumerate(labels.names) if name in own.classes)
    is_plain = getattr(labels, f"{side}_map") is None and side not in scheme.stated and not labels.colors
    if is_plain and 0 in counted and labels.names[0].lower() != "background":
        raise InputError(
            f"{labels.names[0]!r} is the first class, and so the value 0 of the {NOUNS[side]}'s label map",
            [
                Remedy("if 0 is the background, and the classes follow", {f"{side}_ids": ONE_BASED}),
                Remedy(f"if 0 is {labels.names[0]!r}", {f"{side}_ids": "index"}),
            ],
        )
    background = set() if getattr(labels, f"{side}_ids") == ONE_BASED else {0}
    if lacking := sorted(set(mean_classes(labels, None)) - set(counted) - background):
        cause = f"no sample of the {NOUNS[other]} has a file for {abridge(labels.names[k] for k in lacking)}"
        with_files = [labels.names[k] for k in counted]
        raise InputError(cause, [Remedy("to score the classes that have files", {"mean_over": with_files})])
    if set(counted).isdisjoint(mean_classes(labels, None)):
        raise ValueError(f"the {NOUNS[other]} has no file for any class in the means")
    return counted


def _ignored_values(given: Mapping[str, Any]) -> tuple[int, ...]:
    """The values to ignore, where the truth has a mask for each class."""
    ignored, names = ignored_of(given)
    if names:
        raise ValueError(f"masks of one class each have values to ignore, and no class such as {names[0]!r}")
    schemes = [given[name] for name in ("classes", "labels") if isinstance(given[name], Labels)]
    return channel_labels(1, [*ignored, *(value for each in schemes for value in each.ignore)])[1][0]


def _result(
    kind: Kind,
    scheme: Labels,
    counted: Sequence[int],
    holdings: Mapping[str, Holding],
    ignored: tuple[int, ...],
) -> tuple[Labels, Form]:
    """The labels and the form of the accumulator, as its constructor would make them."""
    if kind == "calibration":
        return scheme, form_of(kind, len(scheme), CONFIDENCE_BINS)
    if "foreground" in holdings.values():
        values = ignored or tuple(value for value in scheme.ignore if value not in (0, 1))
        return Labels(scheme.names[1:]), form_of(kind, 1, ignored=(values,))
    if kind == "curves" and holdings["truth"] == "map" and len(counted) == len(scheme):
        return scheme, form_of(kind, len(scheme))
    in_means = mean_classes(scheme, None)
    means = [place for place, channel in enumerate(counted) if channel in in_means]
    names = [scheme.names[channel] for channel in counted]
    labels = Labels(names, absent=scheme.absent, mean_over=means if len(means) < len(names) else None)
    return labels, form_of(kind, len(labels), ignored=(ignored,) * len(labels))


def _of_one_channel(channels: Channels, given: Mapping[str, Any], ignored: tuple[int, ...]) -> FileOptions:
    """The options by which each channel is a binary pair."""
    scheme, thresholds = channels.scheme, thresholds_of(given)
    maps = {side for side, holding in channels.holdings.items() if holding == "map"}
    if channels.form.bins:
        thresholds.pop("pred", None)
    return scheme._replace(
        labels=Labels(BINARY_CLASSES, (VOID,) if "truth" in maps else ignored),
        dataset=None,
        source="binary",
        stated=scheme.stated | maps,
        unknown=frozenset(),
        thresholds=thresholds,
        choices={side: choice._replace(classes=0) for side, choice in scheme.choices.items()},
        channels=channels,
    )
