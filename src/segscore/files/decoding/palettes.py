"""The one rule for palettes: whether an image means the indices that it stores, or what they show.

Tools such as optipng and Pillow's GIF writer turn the greys or colours of a mask into a palette, whose
indices only rank them. Other palettes are there to display indices that are the labels. The whole palette is
judged, so that the files of a set are read alike. docs/files.md has the rule as a table.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping

import numpy as np

from segscore.backends.inputs.lookup import lookup_of
from segscore.files.decoding import palette_readings as by
from segscore.files.decoding.palette_readings import Reading
from segscore.files.formats.image import StoredImage, both
from segscore.files.options import FileOptions
from segscore.labels.arguments import Color
from segscore.support.errors import InputError, Remedy, abridge

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_VISIBLE_STEP = 4  # Greys that differ by less are no use for display.
_VISIBLE_RANGE = 32  # Nor are greys that all lie within this.
_WIDE_RANGE = 200  # A ramp that spans this much is for display, however many classes have to share it.


class PaletteRule:
    """Reads the images with palettes of one side, "truth", "pred" or "mask", on one thread.

    `places` has the index of each colour of the palettes that were taken for display.
    """

    def __init__(self, side: str, options: FileOptions) -> None:
        self._side, self._options, self._labels = side, options, options.labels
        self._classes = len(options.labels)
        # With two classes, or none, there are no ids: a value is only on or off.
        self._has_ids = not (side == "mask" or options.binary or options.holds_scores(side))
        self._two_classes = not self._has_ids or self._classes == 2
        # The class of each stored value that has one, with `_classes` for void.
        self._class_of = {} if side == "mask" else getattr(lookup_of(options.labels), side).listed
        self._last: tuple[tuple[bytes, bool], Reading] | None = None  # A palette, and how it was judged.
        self._noted = b""  # The last palette that went into `places`.
        self.places: dict[Color, int] = {}

    def __call__(self, image: StoredImage) -> StoredImage:
        """The image as its indices, its greys, its colours, or bools for black and white.

        Raises an `InputError` whose text follows the name of the file.
        """
        if not image.palette:
            return image
        # A no-data tag names an index, which shows that the indices are meant. Colours are still checked.
        if image.nodata is not None and self._side not in self._options.palettes and not self._labels.colors:
            return image
        if self._last is None or self._last[0] != (image.palette, image.implied):
            self._last = (image.palette, image.implied), self._judged(image.palette, image.implied)
        read = self._last[1](image)
        if image.nodata is None or read.palette or self._options.nodata is not None:
            return read
        return read._replace(valid=both(image.valid, image.values != image.nodata), nodata=None)

    def _judged(self, palette: bytes, implied: bool) -> Reading:
        """How to read the images that have this palette."""
        entries = _entries(palette)
        greys = _greys(entries)
        if greys == list(range(len(entries))):
            return by.indices
        if choice := self._options.palettes.get(self._side):
            return self._as_stored(entries) if choice == "index" else self._as_shown(entries)
        is_padded = len(palette) // 3 > len(entries)
        is_grey = len(greys) == len(entries)
        usual = self._by_greys(greys, is_padded, implied) if is_grey else self._for_display(entries)
        if self._side in self._options.stated and (stated := self._by_stated_ids(usual, entries)):
            return stated
        if palette == bytes(_WHITE):  # With no second entry, it cannot be an inverted display.
            return self._as_shown(entries)
        numbered = enumerate([*entries, _BLACK] if is_padded else entries)
        if self._options.reads_colors(self._side) and any(self._contradicts(*each) for each in numbered):
            return lambda image: self._by_color_table(image, entries, usual)
        return usual

    def _by_stated_ids(self, usual: Reading, entries: list[Color]) -> Reading | None:
        """The indices of a side whose ids the user named, unless that option has other work to do there."""
        options, side = self._options, self._side
        indices = self._as_stored(entries)
        if usual is not by.greys or not (options.dataset or options.holds_scores(side)):
            return indices if options.default_ids(side) == getattr(self._labels, f"{side}_ids") else None
        if options.thresholds.get(side, 0) >= len(entries) - 1:  # No index lies above it.
            return None
        greys = _greys(entries)
        if_all_used: Reading = by.greys
        if len(greys) > 2 and not greys[0] and min(np.diff(greys)) >= _VISIBLE_STEP and not _is_uneven(greys):
            if_all_used = self._refusal("has a ramp of greys that may be its labels, or display them")
        # A tool that ranks the greys lists only those in use, and perhaps a white background.
        listed = set(range(len(greys) - 1 if greys[-1] == 255 else len(greys)))
        return lambda image: (if_all_used if image.is_window or listed <= _used(image) else indices)(image)

    def _as_stored(self, entries: list[Color]) -> Reading:
        """The reading for the choice "index"."""
        is_two_level = entries == [_BLACK, _WHITE] and not self._has_ids and not self._knows(1)
        return by.bits if is_two_level else by.indices

    def _as_shown(self, entries: list[Color]) -> Reading:
        """The reading for the choice "shown"."""
        greys = _greys(entries)
        is_grey = len(greys) == len(entries)
        colors = set(entries) - {_BLACK}
        if self._options.reads_colors(self._side) and (not is_grey or colors <= self._labels.colors.keys()):
            return by.colors
        if not is_grey:
            return by.not_black if self._two_classes or len(colors) == 1 else by.colors
        if len(colors) == 1 and not self._knows(max(greys)):
            return by.not_black
        if len(greys) == 2 and (self._side == "mask" or not self._are_labels(greys)):
            return by.lightest
        return by.greys

    def _knows(self, value: int) -> bool:
        """Whether a stored value has a meaning of its own on this side."""
        if self._has_ids:
            return value in self._class_of
        return self._side == "truth" and self._class_of.get(value) == self._classes

    def _for_display(self, entries: list[Color]) -> Reading:
        """The reading for a palette that seems only to display its indices."""
        if self._two_classes and entries[0] != _BLACK and entries[1:2] in ([], [_BLACK]):
            return self._refusal("has a palette whose black is index 1, so the background may be either")
        return self._displayed

    def _displayed(self, image: StoredImage) -> StoredImage:
        """The indices. Their colours are noted, since a display keeps each at one index and ranks do not."""
        if image.palette != self._noted:
            self._noted = image.palette
            entries = _entries(image.palette)
            unique = {color: entries.index(color) for color, times in Counter(entries).items() if times == 1}
            add_places(self._side, self._options, self.places, unique)
        return image

    def _by_greys(self, greys: list[int], is_padded: bool, implied: bool) -> Reading:
        """The reading for a palette of greys. If `is_padded`, black follows them, and may be in use."""
        if greys == [0, 255]:
            return self._black_and_white(implied)
        if implied:
            return self._few_bits
        # ImageJ shows its masks through a ramp that runs from white to black.
        if len(set(greys)) < len(greys) or greys == list(range(255, 0, -1)):
            return by.indices
        is_lone = len(greys) == 1 and is_padded and self._two_classes and greys[0] >= _VISIBLE_RANGE
        if greys == [255] or is_lone:
            return self._lighter_first(greys[0])
        if len(greys) == 1 or self._are_too_close(greys):
            return by.greys
        # A ramp in even steps is for display. Other greys are labels even if nobody said that 255 is void.
        may_be_void = _is_uneven(greys) and self._has_ids
        are_labels = self._are_labels([grey for grey in greys if not (grey == 255 and may_be_void)])
        display = self._for_display([(grey, grey, grey) for grey in greys])
        if len(greys) == 2 and greys[0] > greys[1]:
            display = self._lighter_first(greys[0])
        cuts_at_0 = self._side == "mask" or self._options.thresholds.get(self._side, 1) < 1
        if are_labels and cuts_at_0 and len(greys) == 2 and 0 not in greys:
            # By these two greys nothing would be off, so they are for display unless black is used too.
            return lambda image: by.greys(image) if image.values.max() > 1 else display(image)
        return by.greys if are_labels else display

    def _lighter_first(self, grey: int) -> Reading:
        """The refusal of a palette whose first grey is the lighter of two."""
        first = "white" if grey == 255 else "its lighter grey"
        return self._refusal(f"has a palette that starts with {first}, so the background may be either")

    def _are_labels(self, greys: list[int]) -> bool:
        """Whether this side could hold all these values."""
        if self._side == "mask" or self._options.holds_scores(self._side):
            return True
        if self._options.binary:
            return len(set(greys) - {0, *self._labels.ignore}) <= 1
        return all(grey in self._class_of for grey in greys)

    def _are_too_close(self, greys: list[int]) -> bool:
        """Whether the eye could not tell the classes' greys apart. Some writers pad those with a ramp."""
        if len(greys) > 2 and not _is_uneven(greys) and max(greys) - min(greys) >= _WIDE_RANGE:
            return False
        first = sorted(greys[: max(self._classes, 2)])
        closest = min(high - low for low, high in itertools.pairwise(first))
        return closest < _VISIBLE_STEP or first[-1] - first[0] < _VISIBLE_RANGE

    def _black_and_white(self, implied: bool) -> Reading:
        """The reading where white is stored as 1 and shown as 255, either of which may have a meaning."""
        if not self._has_ids and not (self._knows(1) or self._knows(255)):
            return by.bits
        if self._has_ids and (not self._knows(255) or self._class_of.get(1) == self._class_of[255]):
            return by.indices
        if self._has_ids and not self._knows(1):
            return by.greys
        # Of two classes, nobody predicts only the background and void.
        never_void = self._side == "pred" and self._classes == 2 and self._class_of[255] == self._classes
        if never_void or (implied and self._takes_any_byte()):
            return by.indices
        refuse = self._refusal("is black and white, and its white is stored as 1 but shown as 255")
        return lambda image: refuse(image) if image.values.any() else image

    def _few_bits(self, image: StoredImage) -> StoredImage:
        """An image of 2 or 4 bits, whose values are labels, or else greys of 8 bits that a tool packed."""
        used = sorted(_used(image))
        greys = [image.palette[3 * index] for index in used]
        if used == greys or not self._are_labels(greys) or self._takes_any_byte():
            return image
        if not self._has_ids or not self._are_labels(used):
            return by.greys(image)
        return self._refusal(f"stores the greys {abridge(greys)} in fewer bits, as {abridge(used)}")(image)

    def _takes_any_byte(self) -> bool:
        """Whether 0 to 255 are all classes, so that it is no sign of anything if a file's greys are."""
        return self._has_ids and all(self._class_of.get(v, self._classes) < self._classes for v in range(256))

    def _contradicts(self, index: int, color: Color) -> bool:
        """Whether the colour table gives an entry another meaning than its index has."""
        if color not in self._labels.colors:
            return False
        named = self._labels.colors[color]
        code = self._classes if named is None or named in self._labels.ignored_classes else named
        return self._side in self._options.unknown or self._class_of.get(index) not in (code, named)

    def _by_color_table(self, image: StoredImage, entries: list[Color], usual: Reading) -> StoredImage:
        """An image by its colours, if the colour table contradicts indices that cannot be labels."""
        used = {index: entries[index] if index < len(entries) else _BLACK for index in _used(image)}
        shown = set(used.values()) - {_BLACK}
        listed = self._labels.colors.keys()
        mostly_listed = 2 * len(set(entries) & listed) > len(set(entries))
        by_table = shown & listed and (shown <= listed or mostly_listed or self._options.void_unknown_colors)
        if not (by_table and any(self._contradicts(*each) for each in used.items())):
            return usual(image)
        if self._side in self._options.unknown or not all(index in self._class_of for index in used):
            return by.colors(image)
        return self._refusal("has a palette whose colours name other classes than its indices do")(image)

    def _refusal(self, cause: str) -> Reading:
        """A reading that raises, and offers both choices."""

        def refuse(image: StoredImage) -> StoredImage:
            by_look = Remedy("by what it shows", {f"{self._side}_palette": "shown"})
            raise InputError(cause, [_by_index(self._side, self._options), by_look])

        return refuse


def add_places(side: str, options: FileOptions, places: dict[Color, int], more: Mapping[Color, int]) -> None:
    """Add colours and their indices to `places`. Raises if one has another index there already."""
    for color, index in more.items():
        if places.setdefault(color, index) != index:
            shown = Remedy("if they were, go by what they show, with a scheme that gives each its class")
            raise InputError(
                f"has a palette in which {color} is index {index}, but index {places[color]} in another "
                "file, so a tool may have renumbered them",
                [_by_index(side, options), shown],
            )


def _by_index(side: str, options: FileOptions) -> Remedy:
    """The remedy that makes a side go by its indices."""
    ids = None if side == "mask" else options.default_ids(side)
    by_ids = ids and side not in options.stated and ids == getattr(options.labels, f"{side}_ids")
    return Remedy("to go by what it stores", {f"{side}_ids": ids} if by_ids else {f"{side}_palette": "index"})


def _entries(palette: bytes) -> list[Color]:
    """A palette's colours, without the black at its end, which may be padding or in use."""
    entries: list[Color] = list(zip(palette[::3], palette[1::3], palette[2::3], strict=False))
    while entries and entries[-1] == _BLACK:
        entries.pop()
    return entries


def _greys(entries: list[Color]) -> list[int]:
    """The level of each entry that is grey."""
    return [red for red, green, blue in entries if red == green == blue]


def _is_uneven(greys: list[int]) -> bool:
    """Whether the steps between greys differ by more than rounding explains."""
    return bool(abs(np.diff(sorted(greys), 2)).max(initial=0) > 2)


def _used(image: StoredImage) -> set[int]:
    """The indices that occur in an image."""
    return set(np.flatnonzero(np.bincount(image.values.ravel())).tolist())
