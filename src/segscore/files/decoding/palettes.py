"""The one rule for palettes: whether an image means the indices that it stores, or what they show.

Tools such as optipng and Pillow's GIF writer turn the greys or colours of a mask into a palette, whose
indices only rank them. Other palettes are there to display indices that are the labels. The whole palette is
judged, so that the files of a set are read alike. docs/files.md has the rule as a table.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.lookup import lookup_of
from segscore.files.formats.image import StoredImage, both
from segscore.files.options import FileOptions
from segscore.labels.scheme import Color
from segscore.support.errors import InputError, Remedy, abridge

Reading: TypeAlias = Callable[[StoredImage], StoredImage]

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
# Greys that differ by less than the first, or all lie within the second, are no use for display.
_VISIBLE_STEP, _VISIBLE_RANGE = 4, 32
# A ramp that spans this much is for display, however many classes have to share it.
_WIDE_RANGE = 200


class PaletteRule:
    """For one side, which may be "mask". It gives values, colours, or bools for black and white."""

    def __init__(self, side: str, options: FileOptions) -> None:
        self._side, self._options, self._labels = side, options, options.labels
        # With two classes, or none, there are no ids: a value is only on or off.
        self._has_ids = not (side == "mask" or options.binary or side in options.thresholds)
        self._codes: Mapping[int, int] = (
            {} if side == "mask" else getattr(lookup_of(options.labels), side).listed
        )
        self._last: tuple[tuple[bytes, bool], Reading] | None = None
        # The index of each colour of the palettes that were taken for display, and the last of those.
        self.places: dict[Color, int] = {}
        self._noted = b""

    def __call__(self, image: StoredImage) -> StoredImage:
        """Raises an `InputError` whose text follows the name of the file."""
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
        entries = _entries(palette)
        greys = [red for red, green, blue in entries if red == green == blue]
        if greys == list(range(len(entries))):
            return _indices
        if choice := self._options.palettes.get(self._side):
            return self._chosen(choice, entries)
        is_grey = len(greys) == len(entries)
        usual = (
            self._by_greys(greys, len(palette) > 3 * len(greys), implied)
            if is_grey
            else self._for_display(entries)
        )
        if self._side in self._options.stated and (stated := self._by_stated_ids(usual, entries)):
            return stated
        if palette == bytes(_WHITE):  # With no second entry, it cannot be an inverted display.
            return self._chosen("shown", entries)
        padded = [*entries, _BLACK][: len(palette) // 3]
        if self._options.reads_colors(self._side) and any(
            self._contradicts(*each) for each in enumerate(padded)
        ):
            return lambda image: self._by_color_table(image, entries, usual)
        return usual

    def _by_stated_ids(self, usual: Reading, entries: list[Color]) -> Reading | None:
        """Naming a side's ids forces its indices, unless that option has other work to do there."""
        options, side = self._options, self._side
        are_default = options.default_ids(side) == getattr(self._labels, f"{side}_ids")
        indices = self._chosen("index", entries)
        if usual is not _greys or not (options.dataset or side in options.thresholds):
            return indices if are_default else None
        if options.thresholds.get(side, 0) >= len(entries) - 1:  # No index lies above it.
            return None
        greys = [red for red, _, _ in entries]
        is_ramp = (
            len(greys) > 2 and not greys[0] and min(np.diff(greys)) >= _VISIBLE_STEP and not _is_uneven(greys)
        )
        all_used = (
            self._refusal("has a ramp of greys that may be its labels, or display them")
            if is_ramp
            else _greys
        )
        # A tool that ranks the greys lists only those in use, and perhaps a white background.
        listed = set(range(len(greys) - (greys[-1] == 255)))
        return lambda image: (
            all_used(image) if image.is_window or listed <= set(_used(image)) else indices(image)
        )

    def _chosen(self, choice: str, entries: list[Color]) -> Reading:
        if choice == "index":
            is_two_level = entries == [_BLACK, _WHITE] and not self._has_ids and not self._knows(1)
            return _bits if is_two_level else _indices
        greys, colors = all(map(_is_grey, entries)), set(entries) - {_BLACK}
        if self._options.reads_colors(self._side) and (not greys or colors <= self._labels.colors.keys()):
            return _colors
        if not greys and (not self._has_ids or len(self._labels) == 2):
            return _not_black
        if len(colors) == 1 and not (greys and self._knows(max(colors)[0])):
            return _not_black
        if (
            len(entries) == 2
            and greys
            and (self._side == "mask" or not self._are_labels([red for red, _, _ in entries]))
        ):
            return lambda image: _looked_up(image, _table(image)[:, 0] == max(entries)[0])
        return _greys if greys else _colors

    def _knows(self, value: int) -> bool:
        """Whether a stored value has a meaning of its own on this side."""
        if self._has_ids:
            return value in self._codes
        return self._side == "truth" and self._codes.get(value) == len(self._labels)

    def _for_display(self, entries: list[Color]) -> Reading:
        two_classes = not self._has_ids or len(self._labels) == 2
        if two_classes and entries[0] != _BLACK and entries[1:2] in ([], [_BLACK]):
            return self._refusal("has a palette whose black is index 1, so the background may be either")
        return self._displayed

    def _displayed(self, image: StoredImage) -> StoredImage:
        """The indices. Their colours are noted, since a display keeps each at one index and ranks do not."""
        if image.palette != self._noted:
            entries, self._noted = _entries(image.palette), image.palette
            unique = {color for color, times in Counter(entries).items() if times == 1}
            add_places(
                self._side, self._options, self.places, {c: k for k, c in enumerate(entries) if c in unique}
            )
        return image

    def _by_greys(self, greys: list[int], is_padded: bool, implied: bool) -> Reading:
        """`is_padded` says that black entries follow these, of which the first may be in use."""
        if greys == [0, 255]:
            return self._black_and_white(implied)
        if implied:
            return self._few_bits
        # ImageJ shows its masks through a ramp that runs from white to black.
        if len(set(greys)) < len(greys) or greys == list(range(255, 0, -1)):
            return _indices
        two_classes = not self._has_ids or len(self._labels) == 2
        if greys == [255] or (len(greys) == 1 and is_padded and two_classes and greys[0] >= _VISIBLE_RANGE):
            return self._lighter_first(greys[0])
        if len(greys) == 1 or self._are_too_close(greys):
            return _greys
        # A ramp in even steps is for display. Other greys are labels even if nobody said that 255 is void.
        uneven = _is_uneven(greys)
        are_labels = self._are_labels(
            [grey for grey in greys if grey != 255 or not (uneven and self._has_ids)]
        )
        display = self._for_display([(grey, grey, grey) for grey in greys])
        if len(greys) == 2 and greys[0] > greys[1]:
            display = self._lighter_first(greys[0])
        cuts_at_0 = self._side == "mask" or self._options.thresholds.get(self._side, 1) < 1
        if are_labels and cuts_at_0 and len(greys) == 2 and 0 not in greys:
            # By these two greys nothing would be off, so they are for display unless black is used too.
            return lambda image: _greys(image) if image.values.max() > 1 else display(image)
        return _greys if are_labels else display

    def _lighter_first(self, grey: int) -> Reading:
        first = "white" if grey == 255 else "its lighter grey"
        return self._refusal(f"has a palette that starts with {first}, so the background may be either")

    def _are_labels(self, greys: list[int]) -> bool:
        if self._side == "mask" or self._side in self._options.thresholds:
            return True
        if self._options.binary:
            return len(set(greys) - {0, *self._labels.ignore}) <= 1
        return all(grey in self._codes for grey in greys)

    def _are_too_close(self, greys: list[int]) -> bool:
        """Judged by as many entries as there are classes, since some writers pad a palette with a ramp."""
        if len(greys) > 2 and not _is_uneven(greys) and max(greys) - min(greys) >= _WIDE_RANGE:
            return False
        first = sorted(greys[: max(len(self._labels), 2)])
        closest = min(high - low for low, high in itertools.pairwise(first))
        return closest < _VISIBLE_STEP or first[-1] - first[0] < _VISIBLE_RANGE

    def _black_and_white(self, implied: bool) -> Reading:
        """White is stored as 1 and shown as 255, which matters only if 255 means something else."""
        classes = len(self._labels)
        if not self._has_ids and not (self._knows(1) or self._knows(255)):
            return _bits
        if self._has_ids and (not self._knows(255) or self._codes.get(1) == self._codes[255]):
            return _indices
        if self._has_ids and not self._knows(1):
            return _greys
        # Of two classes, nobody predicts only the background and void.
        never_void = self._side == "pred" and classes == 2 and self._codes[255] == classes
        if never_void or (implied and self._takes_any_byte()):
            return _indices
        refuse = self._refusal("is black and white, and its white is stored as 1 but shown as 255")
        return lambda image: refuse(image) if image.values.any() else image

    def _few_bits(self, image: StoredImage) -> StoredImage:
        """Greys of 2 or 4 bits are labels, or else greys of 8 bits that a tool has packed."""
        used = _used(image)
        greys = [image.palette[3 * index] for index in used]
        if used == greys or not self._are_labels(greys) or self._takes_any_byte():
            return image
        if not self._has_ids or not self._are_labels(used):
            return _greys(image)
        return self._refusal(f"stores the greys {abridge(greys)} in fewer bits, as {abridge(used)}")(image)

    def _takes_any_byte(self) -> bool:
        """Then it is no sign of anything that a file's greys are valid labels."""
        return self._has_ids and all(
            self._codes.get(v, len(self._labels)) < len(self._labels) for v in range(256)
        )

    def _contradicts(self, index: int, color: Color) -> bool:
        """Whether the colour table gives an entry another meaning than its index has."""
        if color not in self._labels.colors:
            return False
        named = self._labels.colors[color]
        code = len(self._labels) if named is None or named in self._labels.ignored_classes else named
        return self._side in self._options.unknown or self._codes.get(index) not in (code, named)

    def _by_color_table(self, image: StoredImage, entries: list[Color], usual: Reading) -> StoredImage:
        used = {index: entries[index] if index < len(entries) else _BLACK for index in _used(image)}
        shown, listed = set(used.values()) - {_BLACK}, self._labels.colors.keys()
        mostly_listed = 2 * len(set(entries) & listed) > len(set(entries))
        by_table = shown & listed and (shown <= listed or mostly_listed or self._options.void_unknown_colors)
        if not (by_table and any(self._contradicts(*each) for each in used.items())):
            return usual(image)
        if self._side in self._options.unknown or not all(index in self._codes for index in used):
            return _colors(image)
        return self._refusal("has a palette whose colours name other classes than its indices do")(image)

    def _refusal(self, cause: str) -> Reading:
        def refuse(image: StoredImage) -> StoredImage:
            by_look = Remedy("by what it shows", {f"{self._side}_palette": "shown"})
            raise InputError(cause, [_by_index(self._side, self._options), by_look])

        return refuse


def add_places(side: str, options: FileOptions, places: dict[Color, int], more: Mapping[Color, int]) -> None:
    """Note the index of more colours. Raises if one has another index already."""
    for color, index in more.items():
        if places.setdefault(color, index) != index:
            shown = Remedy("if they were, go by what they show, with a scheme that gives each its class")
            raise InputError(
                f"has a palette in which {color} is index {index}, but index {places[color]} in another "
                "file, so a tool may have renumbered them",
                [_by_index(side, options), shown],
            )


def _by_index(side: str, options: FileOptions) -> Remedy:
    ids = None if side == "mask" else options.default_ids(side)
    by_ids = ids and side not in options.stated and ids == getattr(options.labels, f"{side}_ids")
    return Remedy("to go by what it stores", {f"{side}_ids": ids} if by_ids else {f"{side}_palette": "index"})


def _entries(palette: bytes) -> list[Color]:
    """Without the black that pads a palette, which leaves one entry of a palette that ends in black."""
    entries: list[Color] = list(zip(palette[::3], palette[1::3], palette[2::3], strict=False))
    while entries and entries[-1] == _BLACK:
        entries.pop()
    return entries


def _is_grey(color: Color) -> bool:
    return color[0] == color[1] == color[2]


def _is_uneven(greys: list[int]) -> bool:
    """By more than rounding explains."""
    return bool(abs(np.diff(sorted(greys), 2)).max(initial=0) > 2)


def _used(image: StoredImage) -> list[int]:
    used: list[int] = np.flatnonzero(np.bincount(image.values.ravel())).tolist()
    return used


def _table(image: StoredImage) -> NDArray[np.uint8]:
    return np.frombuffer(image.palette[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3)


def _indices(image: StoredImage) -> StoredImage:
    return image


def _bits(image: StoredImage) -> StoredImage:
    return image._replace(values=image.values != 0, palette=b"")


def _not_black(image: StoredImage) -> StoredImage:
    return _looked_up(image, _table(image).max(axis=1) > 0)


def _greys(image: StoredImage) -> StoredImage:
    return _looked_up(image, _table(image)[:, 0])._replace(from_palette=True)


def _colors(image: StoredImage) -> StoredImage:
    return _looked_up(image, _table(image))._replace(colors=True)


def _looked_up(image: StoredImage, table: NDArray[Any]) -> StoredImage:
    return image._replace(values=table.take(image.values, axis=0), palette=b"")
