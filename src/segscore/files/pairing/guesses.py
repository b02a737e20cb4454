"""Suffixes and patterns that might pair the files, from their names alone. `remedies` tries them."""

from __future__ import annotations

import itertools
import os
import re
from bisect import bisect
from collections.abc import Iterator, Sequence

from segscore.files.pairing.listing import Found
from segscore.files.pairing.matching import FilesBySide, Places
from segscore.files.pairing.names import extension, splits_a_word, stem, stretches
from segscore.files.pairing.patterns import ID

_NAMES = 3  # Guesses are made from this many names of a side,
_NEIGHBOURS = 8  # and from this many names before and after each on the other side.


def suffix_guesses(places: Places, masks: FilesBySide, keys: Sequence[str]) -> Iterator[dict[str, str]]:
    """Suffixes by side: the dataset's, what follows a key in a name, and where similar names part."""
    yield from ({"truth": end} for end in places["truth"].naming.suffixes if end)
    names = {side: sorted({each.name for each in files if each.is_readable}) for side, files in masks.items()}
    for side in places.keys() - {"truth"}:
        for key in (key.rpartition("/")[2] for key in keys[:_NAMES]):
            for name in names[side]:
                if name.startswith(key) and stem(name)[len(key) :] and not splits_a_word(name, len(key)):
                    yield {side: stem(name)[len(key) :]}
        for first, second in (("truth", side), (side, "truth")):
            for name in names[first][:: len(names[first]) // _NAMES + 1]:
                place = bisect(names[second], name)
                for other in names[second][max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]:
                    for mine, theirs in _ends(name, other):
                        yield from _subsets({first: mine, second: theirs})


def _subsets(guess: dict[str, str]) -> Iterator[dict[str, str]]:
    """The guess for both sides, with the truth first, and that for each side alone."""
    needed = {side: text for side, text in sorted(guess.items(), reverse=True) if text}
    yield needed
    yield from ({side: text} for side, text in needed.items())


def _ends(first: str, second: str) -> Iterator[tuple[str, str]]:
    """What follows the words that two file names start with, without their extensions and with."""
    stems = stem(first), stem(second)
    shared = len(os.path.commonprefix(stems))  # noqa: RUF071 - these are names
    while shared and any(splits_a_word(each, shared) for each in stems):
        shared -= 1
    if shared := len(first[:shared].rstrip("_-. ")):
        yield stems[0][shared:], stems[1][shared:]
        yield first[shared:], second[shared:]


def pattern_guesses(masks: FilesBySide) -> Iterator[dict[str, str]]:
    """Patterns by side, from the longest stretch of words that a path shares with some of the truth's."""
    readable = {side: sorted(each for each in files if each.is_readable) for side, files in masks.items()}
    paths = {side: [each.folder + stem(each.name) for each in files] for side, files in readable.items()}
    all_truth = "\n".join(paths["truth"])
    for side in readable.keys() - {"truth"}:
        step = len(paths[side]) // _NAMES + 1
        for file, path in zip(readable[side][::step], paths[side][::step], strict=True):
            for key in itertools.islice(_shared_words(path, paths[side], all_truth), 2):
                holds_key = _whole_words(key).search
                partners = itertools.compress(readable["truth"], map(holds_key, paths["truth"]))
                for partner in itertools.islice(partners, _NEIGHBOURS):
                    for mine, theirs in itertools.product(patterns_of(partner, key), patterns_of(file, key)):
                        yield from _subsets({"truth": mine, side: theirs})


def _shared_words(path: str, own_side: Sequence[str], other_side: str) -> Iterator[str]:
    """The stretches of a name in the path that the other side has too, the longest first."""
    for stretch in stretches(path):
        holds = _whole_words(stretch).search if stretch in other_side else None
        # What all the files have, as "seg", is no id.
        if holds and holds(other_side) and (len(own_side) == 1 or not all(map(holds, own_side))):
            yield stretch


def _whole_words(text: str) -> re.Pattern[str]:
    """Finds the text where it is not just a part of a word or a number."""
    before, after = (r"\d" if end.isdigit() else r"[^\W\d_]" for end in (text[0], text[-1]))
    return re.compile(f"(?<!{before}){re.escape(text)}(?!{after})")


def patterns_of(file: Found, key: str) -> list[str]:
    """The patterns under which a file has this id: the shortest, and that with one more folder."""
    names = _whole_words(key).sub(ID, file.folder + stem(file.name)).split("/")
    start = max((place for place, name in enumerate(names) if ID in name), default=None)
    if start is None:
        return []
    tails = (names[first:] for first in range(start, max(start - 2, -1), -1))
    return ["/".join(tail) + extension(file.name) for tail in tails]
