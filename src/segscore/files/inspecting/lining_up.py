"""The options under which all files can be read and laid over each other: layers, scores, sizes and grids."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from segscore.files.inspecting.guess import Guess, ways_out
from segscore.files.inspecting.layouts import first_pair
from segscore.files.inspecting.reading.census import Census, take_census
from segscore.files.inspecting.reading.peeking import class_axes_of, layers_of
from segscore.files.options import FileOptions, check_options
from segscore.files.pairing.pairs import Pair, Pairing
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import Code

# The options of remedies that are followed, and how many in a row.
_FOLLOWED = ("resize", "align", "nifti_axes", "truth_palette", "pred_palette")
_MOST_STEPS, _MOST_LAYERS = 4, 6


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
        if isinstance(census, Census) and not _has_colored_floats(census):
            yield from _with_uncovered(guess, options, census, pairing)
            return
        further = _with_argmax(guess, options, pair)
        if isinstance(census, ValueError) and not further:
            followed = [guess.following(remedy, census) for remedy in ways_out(census, _FOLLOWED)]
            further = _with_layers(guess, census, pair) or followed
        for each in further if steps else ():
            yield from self.under(each, pairing, steps - 1)
        if not (further and steps):
            yield guess, census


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


def _with_layers(guess: Guess, error: ValueError, pair: Pair) -> list[Guess]:
    """The guess with each layer of a file, if the error asks for one."""
    for side in SIDES:
        asked = (remedy.options.get(f"{side}_layer") for remedy in getattr(error, "remedies", ()))
        if any(isinstance(each, Code) for each in asked):
            names = layers_of(pair.path(side))
            words = f"if the {NOUNS[side]} is the layer"
            guesses = [guess.then(f"{words} {name!r}", {f"{side}_layer": name}) for name in names]
            return guesses if len(guesses) <= _MOST_LAYERS else []
    return []


def _with_uncovered(
    guess: Guess, options: FileOptions, census: Census, pairing: Pairing
) -> Iterator[tuple[Guess, Census | ValueError]]:
    """The guess, with what is to become of samples that an aligned prediction does not reach."""
    bare = [pair for pair in pairing.pairs if not pair.is_missing and pair.key not in census.covered]
    if not (options.resamples and bare):
        yield guess, census
        return
    error = ValueError(f"the prediction {bare[0].pred} does not overlap the truth {bare[0].truth}")
    if not census.covered:
        yield guess, error
        return
    for way, words in {"miss": "to score such truth as missed", "drop": "to leave it out"}.items():
        yield guess.then(words, {"uncovered": way})._replace(causes=(*guess.causes, str(error))), census
