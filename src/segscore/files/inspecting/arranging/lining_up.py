"""The options under which all files can be read and laid over each other: layers, scores, sizes and grids."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.inspecting.arranging.class_scores import class_axes_of
from segscore.files.inspecting.arranging.layouts import first_pair, is_self_paired
from segscore.files.inspecting.arranging.one_folder import leaning
from segscore.files.inspecting.guess import Guess, ways_out
from segscore.files.inspecting.reading.census import Census, take_census
from segscore.files.inspecting.reading.peeking import layers_of
from segscore.files.inspecting.reading.tally import has_data
from segscore.files.options import FileOptions, check_options
from segscore.files.pairing.pairs import Pair, Pairing
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import Code, InputError, Remedy

# The options of remedies that are followed, and how many in a row.
_FOLLOWED = ("resize", "align", "nifti_axes", "truth_palette", "pred_palette")
_MOST_STEPS, _MOST_LAYERS = 4, 6
_APART = Remedy("give each side a folder or a file of its own, or a pattern that tells it from the other")


class Censuses:
    """Takes a census for each way to read the files, and none twice."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._taken: dict[Hashable, Census | ValueError] = {}

    def under(
        self, guess: Guess, pairing: Pairing, steps: int = _MOST_STEPS
    ) -> Iterator[tuple[Guess, Census | ValueError]]:
        """The guess with each set of options that reads all files, and their census or the error."""
        options = check_options(**guess.options)
        key = tuple(pairing.pairs), reading_of(options), *map(guess.options.get, _FOLLOWED)
        pair = first_pair(pairing)
        if key not in self._taken:
            try:
                self._taken[key] = take_census(options, pairing.pairs, self._threads)
            except ValueError as error:
                self._taken[key] = error
        census = self._taken[key]
        has_one_layer = options.choices["truth"].layer == options.choices["pred"].layer
        if isinstance(census, Census) and has_one_layer and is_self_paired(pairing):
            cause = f"the truth and the prediction are the same files, such as {pair.truth}"
            yield guess, InputError(cause, [_APART])
            return
        if isinstance(census, Census) and not _has_colored_floats(census):
            yield from _with_uncovered(guess, options, census, pairing)
            return
        try:
            further = _with_argmax(guess, options, pair)
        except ValueError as error:
            yield guess, error
            return
        if isinstance(census, ValueError) and not further:
            followed = [guess.following(remedy, census) for remedy in ways_out(census, _FOLLOWED)]
            further = _with_layers(guess, census, pairing) or [_as_scaled(each, guess) for each in followed]
        for each in further if steps else ():
            yield from self.under(each, pairing, steps - 1)
        if not (further and steps):
            knows_classes = options.dataset or options.choices["pred"].scores
            yield guess, census if knows_classes else _without_count(census)


def _as_scaled(guess: Guess, before: Guess) -> Guess:
    """The guess, with what a new `resize` assumes."""
    is_new = "resize" in guess.options and "resize" not in before.options
    return guess.then("if the prediction was not padded or cropped", {}) if is_new else guess


def _without_count(found: Census | ValueError) -> Census | ValueError:
    """An error without the number of classes that only stood in for the real one."""
    if not isinstance(found, InputError):
        return found
    remedies = [
        replace(each, words=re.sub(r"each of the \d+ classes", "each class", each.words))
        for each in found.remedies
    ]
    return InputError(found.cause, remedies)


def reading_of(options: FileOptions) -> Hashable:
    """What is read of each side's files. The number of classes matters only for a score per class."""
    return tuple(
        (each.layer, each.scores and (each.scores.axis, each.classes)) for each in options.choices.values()
    )


def _has_colored_floats(census: Census) -> bool:
    """Whether the prediction has three bands of floats, which are read as colours, but are scores."""
    return any(
        kind.startswith("float") and "RGB" in kind for kind in census.sides["pred"].headers.pixel_types
    )


def _with_argmax(guess: Guess, options: FileOptions, pair: Pair) -> list[Guess]:
    """The guess with the argmax along each axis that the prediction has beyond the truth's."""
    if pair.is_missing or options.choices["pred"].scores:
        return []
    guesses = []
    for axis, length in class_axes_of(pair, options).items():
        own = guess.then(f"if the prediction has a score per class along axis {axis}", {"pred_axis": axis})
        if not options.dataset:
            guesses.append(own.then("", {"classes": length}))
        elif length == len(options.labels):
            guesses.append(own)
    return guesses


def _with_layers(guess: Guess, error: ValueError, pairing: Pairing) -> list[Guess]:
    """The guess with each layer of a file that may be its side's, if the error asks for one."""
    for side, wrong in zip(SIDES, (1, -1), strict=True):
        asked = (remedy.options.get(f"{side}_layer") for remedy in getattr(error, "remedies", ()))
        if any(isinstance(each, Code) for each in asked):
            names = layers_of(first_pair(pairing).path(side))
            if is_self_paired(pairing):
                names = [name for name in names if name != guess.options.get("truth_layer")]
            # A model's archive may hold the truth too, as "label" beside "pred".
            if side == "truth" or any(leaning(name) > 0 for name in names):
                names = [name for name in names if leaning(name) != wrong] or names
            words = f"if the {NOUNS[side]} is the layer"
            guesses = [guess.then(f"{words} {name!r}", {f"{side}_layer": name}) for name in names]
            return guesses if len(guesses) <= _MOST_LAYERS else []
    return []


def _with_uncovered(
    guess: Guess, options: FileOptions, census: Census, pairing: Pairing
) -> Iterator[tuple[Guess, Census | ValueError]]:
    """The guess, with what is to become of truth that an aligned prediction does not reach."""
    ways = [
        ("to score such truth as missed", {"uncovered": "miss"}),
        ("to leave it out", {"uncovered": "drop"}),
    ]
    bare = [pair for pair in pairing.predicted if pair.key not in census.covered]
    uncovered = _uncovered_values(census) if options.resamples else np.empty(0)
    if options.resamples and bare:
        error = ValueError(f"the prediction {bare[0].pred} does not overlap the truth {bare[0].truth}")
        if census.covered:
            yield from ((guess.noting(str(error)).then(*way), census) for way in ways)
        else:
            yield guess, error
    elif not uncovered.size:
        yield guess, census
    elif census.excerpts[0].window.images[0].axes == "xyz" and np.mean(uncovered == 0) > 0.5:
        # 3D Slicer crops a segmentation to its segments, and means background by the rest.
        guess = guess.noting(
            "the prediction does not cover all of the truth, and what it leaves is mostly background"
        )
        if not options.dataset:
            words = "if it was cropped to its objects, so that only their classes can be scored"
            yield guess.then(words, {"uncovered": "miss", "no_background": True}), census
        yield from ((guess.then(*way), census) for way in ways)
    else:
        note = (
            "some truth is not covered by the prediction, and is missed; --uncovered drop would leave it out"
        )
        yield guess.noting(note), census


def _uncovered_values(census: Census) -> NDArray[Any]:
    """The truth's values in the excerpts, where the prediction has no data."""
    images = (window.images[:2] for pair, window in census.excerpts if not pair.is_missing)
    return np.concatenate([[], *(t.first_channel[has_data(t) & ~has_data(p)] for t, p in images)])
