"""Looking at a few files of a run that has failed, to find the remedies that fit them all."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import Survey, count_value_pairs, surveyed_pixels
from segscore.files.aligning.windows import AlignedWindow, Task, WindowReader
from segscore.files.decoding import errors
from segscore.files.decoding.decoder import DecodedWindow, WindowDecoder
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.running.counting import StrayError
from segscore.labels.scheme import SIDES
from segscore.support.errors import SEE_INSPECT, InputError, Remedy

# How many more tasks are read, how many windows of each, and after how many pixels it stops.
_TASKS, _WINDOWS, _PIXELS = 24, 16, 1 << 28
_STRAY_PIXELS = 4096


def explained(options: FileOptions, tasks: Sequence[Task], error: StrayError) -> InputError:
    """The whole error for a file that holds strays."""
    from segscore.files.inspecting.objects import likely_ids
    from segscore.files.inspecting.reading.census import Excerpt, excerpt_of

    excerpts: list[Excerpt] = []

    def windows() -> Iterator[tuple[Pair, AlignedWindow]]:
        for pair, window in _some_windows(options, tasks, error.task):
            if not options.dataset:
                excerpts.append(excerpt_of(pair, window))
            yield pair, window

    found = explained_by(options, windows(), error)
    if ids := likely_ids(options, excerpts):
        # As classes, ids would run, and give a number that means nothing.
        others = [SEE_INSPECT] if ids.is_sure else [r for r in found.remedies if "instances" not in r.options]
        return InputError(found.cause, [ids.remedy(options.source), *others])
    return found


def _some_windows(
    options: FileOptions, tasks: Sequence[Task], failed: Task
) -> Iterator[tuple[Pair, AlignedWindow]]:
    """All windows of the task that failed, and some from all over the run."""
    others = [task for task in tasks[:: len(tasks) // _TASKS + 1] if task != failed]
    pixels = 0
    with WindowReader(options) as reader:
        for task in [failed, *others]:
            with suppress(ValueError, OSError):  # One fault at a time.
                for window in itertools.islice(reader.read(task), None if task == failed else _WINDOWS):
                    yield task.pair, window
                    pixels += window.images[0].first_channel.size
            if pixels > _PIXELS:
                break


def explained_by(
    options: FileOptions, windows: Iterable[tuple[Pair, AlignedWindow]], error: StrayError
) -> InputError:
    """The same error, with the remedies that fit these windows. The first is of the file that failed."""
    pairs: Counter[tuple[Any, Any]] = Counter()
    decoder, decoded = WindowDecoder(options), None
    for pair, stored in windows:
        with suppress(ValueError):
            window = decoder.decode(pair, stored)
            kinds = [side for side, each in zip(SIDES, window[:2], strict=True) if each.kind != "ids"]
            decoded = kinds if decoded is None else decoded
            if kinds == decoded:
                pairs += _pairs(options, window, error)
    found = errors.stray_values(error.side, options, error.values, Survey.of(pairs, decoded or ()))
    if error.from_palette:
        by_index = Remedy(
            "if the greys of its palette only display its indices", {f"{error.side}_palette": "index"}
        )
        found = InputError(found.cause, [*found.remedies, by_index])
    return errors.about(error.side, error.task.pair.path(error.side), found)


def _pairs(options: FileOptions, window: DecodedWindow, error: StrayError) -> Counter[tuple[Any, Any]]:
    """How often each pair of values occurs, at pixels from all over the window, and at its strays."""
    truth, pred, kept = window.truth, window.pred, window.kept
    shape = truth.values.shape
    faulty = truth if error.side == "truth" else pred
    strays = np.flatnonzero(np.isin(faulty.values, error.values))
    at_strays = np.unravel_index(strays[:: len(strays) // _STRAY_PIXELS + 1], faulty.values.shape)
    spread = np.unravel_index(surveyed_pixels(truth.values.size), shape)
    more = scaled_places(at_strays, faulty.values.shape, shape) if truth.values.size > len(spread[0]) else ()
    place = tuple(map(np.concatenate, zip(spread, more, strict=True))) if more else spread
    values = [truth.values[place], pred.values[scaled_places(place, shape, pred.values.shape)]]
    scored = np.ones(len(values[0]), bool) if kept is None else kept[place]
    for which, side in enumerate((truth, pred)):
        if side.kind != "ids":
            values[which] = values[which].clip(max=len(options.labels))
        if side.void is not None:
            scored &= values[which] != side.void
    return count_value_pairs(
        values[0][scored], values[1][scored], options.labels.ignore if truth.kind == "ids" else ()
    )


def scaled_places(
    place: Sequence[NDArray[Any]], source: Sequence[int], target: Sequence[int]
) -> tuple[NDArray[Any], ...]:
    """The same places in an array of another size."""
    axes = zip(place, source, target, strict=True)
    return tuple((2 * index + 1) * new // (2 * old) for index, old, new in axes)
