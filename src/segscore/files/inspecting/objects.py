"""Telling masks of object ids from masks of classes.

That each value is one blob is not enough, since so is each organ of a scan. Ids also mean nothing outside
their own file: the other side gives the same object another, or each file counts its own from 1.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import count_value_pairs, likely_void, marks_void
from segscore.files.aligning.windows import AlignedWindow, WindowReader, plan_tasks
from segscore.files.inspecting.guess import Guess
from segscore.files.inspecting.reading.census import Excerpt
from segscore.files.inspecting.reading.tally import numbers_of, tally
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import Remedy

# Some file must have this many objects, and this many for its own count from 1 to be a sign by itself.
_FEWEST, _MANY = 4, 32
_MOST_CLASSES = 1024  # In one file.
# So many values are checked for being one blob, in at most so many windows, and this share must be.
_BLOBS, _WINDOWS, _BLOB_SHARE = 24, 16, 0.8
_SMALLEST_BLOB = 3  # In pixels. Each level of a photograph may be a single one.


class LikelyIds(NamedTuple):
    """A side that looks like object ids."""

    side: str  # The truth, unless that has only a foreground.
    is_sure: bool  # If not, the values could be classes too.
    is_alone: bool  # Whether the other side has only a foreground.
    void: list[int]  # Its values that are usual for void.

    @property
    def cause(self) -> str:
        return f"the values of the {NOUNS[self.side]} look like the ids of objects, and not like classes"

    def remedy(self, source: str) -> Remedy:
        """The way to score them, in place of the option that gave the classes."""
        options: dict[str, Any] = {source: None, "instances": True}
        if self.side == "pred":
            options = {source: None, "binary": True, "threshold": 0}
        elif self.is_alone:
            options["components"] = True
        return Remedy(f"if each value of the {NOUNS[self.side]} is the id of an object", options)

    def guesses(self, base: Guess) -> Iterator[Guess]:
        """The same for `inspect`, with and without a void value that could be an id."""
        remedy = self.remedy("classes")
        guess = base.then(remedy.words, remedy.options)
        if self.void and self.side == "truth":
            yield guess.then(f"if {marks_void(self.void)}", {"ignore": self.void})
        if not self.void or min(self.void) > 0 or self.side == "pred":
            yield guess


def likely_ids(options: FileOptions, excerpts: Sequence[Excerpt]) -> LikelyIds | None:
    """What speaks for ids in some excerpts. Files are read again only if their values do."""
    pairs = {each.pair.key: each.pair for each in excerpts}
    cells: dict[str, Counter[tuple[Any, Any]]] = defaultdict(Counter)
    for pair, window in excerpts:
        truth, pred = (numbers_of(image).ravel() for image in window.images[:2])
        cells[pair.key].update(
            count_value_pairs(truth, np.zeros_like(truth) if pair.is_missing else pred, ())
        )
    seen = [{cell[k] for own in cells.values() for cell in own} - {0} for k in range(2)]
    if any(isinstance(value, float) for value in seen[0] | seen[1]):
        return None
    void = [likely_void(values) if len(values) > 1 else [] for values in seen]
    foregrounds = [len(values) - len(own) for values, own in zip(seen, void, strict=True)]
    which = int(foregrounds[0] == 1)
    held = {key: {cell[which] for cell in own} - {0, *void[which]} for key, own in cells.items()}
    if max(map(len, held.values()), default=0) < _FEWEST:
        return None
    is_alone = foregrounds[1 - which] == 1
    is_sure = _verdict([*held.values()], None if is_alone else [*map(_matches, cells.values())])
    fullest = [pairs[key] for key in sorted(held, key=lambda key: -len(held[key]))]
    if is_sure is None or not _are_blobs(options, fullest, which):
        return None
    return LikelyIds(SIDES[which], is_sure, is_alone, void[which])


def _matches(cells: Counter[tuple[Any, Any]]) -> dict[int, int]:
    """From each value of a sample's truth to the prediction's whose IoU with it is above one half."""
    rows: Counter[Any] = Counter()
    columns: Counter[Any] = Counter()
    for (truth, pred), count in cells.items():
        rows[truth] += count
        columns[pred] += count
    return {t: p for (t, p), count in cells.items() if t and p and 3 * count > rows[t] + columns[p]}


def _verdict(held: Sequence[set[int]], matches: Sequence[dict[int, int]] | None) -> bool | None:
    """Whether the values of the samples must be ids (True), could be (False), or are classes (None).

    There are no `matches` if the other side has only a foreground.
    """
    held = [values for values in held if values]
    counts = {len(values) for values in held}
    # A crop may have lost a few objects.
    from_one = all(min(values) > 0 and 0.9 * max(values) <= len(values) for values in held)
    counts_its_own = from_one and len(counts) > 2 and max(counts) >= 1.5 * min(counts)
    # Few of some hundred classes recur in a few images either, but they are small numbers.
    samples_of = Counter(value for values in held for value in values)
    recurs = 10 * sum(count > 1 for count in samples_of.values()) > len(samples_of)
    are_unique = len(held) > 1 and not recurs and (len(held) > 7 or max(samples_of) > 2**12)
    matched = Counter(pair for own in matches or () for pair in own.items())
    if matched.total() < _FEWEST - 1:
        if counts_its_own or are_unique or max(counts) > _MOST_CLASSES:
            return True
    elif not _follow_one_rule(matched, len(held)):
        return True
    # An atlas has many regions in a row too, but the same ones in each file.
    is_a_long_row = len(counts) == len(held) and all(max(values) == len(values) >= _MANY for values in held)
    return False if counts_its_own or are_unique or is_a_long_row or (from_one and matches is None) else None


def _follow_one_rule(matched: Counter[tuple[int, int]], samples: int) -> bool:
    """Whether matched values are equal, or differ by one, or as by one table for all samples."""
    for step in (0, 1, -1):
        if sum(count for (t, p), count in matched.items() if p == t + step) > 0.8 * matched.total():
            return True
    partners: dict[int, list[int]] = defaultdict(list)
    for (truth, _), count in matched.items():
        partners[truth].append(count)
    repeated = [counts for counts in partners.values() if sum(counts) > 1]
    # A model may swap left and right now and then.
    return samples > 1 and bool(repeated) and sum(map(max, repeated)) > 0.8 * sum(map(sum, repeated))


def _are_blobs(options: FileOptions, pairs: Sequence[Pair], which: int) -> bool:
    """Whether most values of a side lie in one piece each, in the first windows of these pairs."""
    found: list[bool] = []
    with closing(_windows(options, pairs)) as windows:
        for window in itertools.islice(windows, _WINDOWS):
            image = window.images[which]
            numbers = np.atleast_1d(numbers_of(image))
            values = np.setdiff1d(numbers[tally(image).each_value], [0])
            found += (_is_a_blob(numbers == value) for value in values[:: len(values) // _BLOBS + 1])
            if len(found) >= _BLOBS:
                break
    return bool(found) and sum(found) >= _BLOB_SHARE * len(found)


def _windows(options: FileOptions, pairs: Iterable[Pair]) -> Generator[AlignedWindow, None, None]:
    options = options.without_measures()
    with WindowReader(options) as reader:
        for pair in pairs:
            with suppress(ValueError, OSError):  # One fault at a time.
                for task in plan_tasks([pair], options):
                    yield from reader.read(task)


def _is_a_blob(mask: NDArray[np.bool_]) -> bool:
    """Whether nearly all of a mask is connected."""
    from scipy import ndimage

    [box] = ndimage.find_objects(mask.view(np.uint8))
    pieces, _ = ndimage.label(mask[box], np.ones((3,) * mask.ndim))
    sizes = np.bincount(pieces.ravel())[1:]
    return bool(sizes.max() >= max(0.9 * sizes.sum(), _SMALLEST_BLOB))
