"""From what one file stores to values that the counter can take, by the options for its side."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import surveyed_pixels, whole_numbers
from segscore.backends.inputs.lookup import lookup_of
from segscore.files.decoding import errors, thresholds
from segscore.files.decoding.binary import Foreground, binary_labels
from segscore.files.decoding.colors import ColorTable, grey_values, is_colored
from segscore.files.decoding.palettes import PaletteRule
from segscore.files.formats.image import Buffer, StoredImage, both, rounded
from segscore.files.formats.layers import argmax_remedy
from segscore.files.options import FileOptions
from segscore.support.errors import InputError

# Stands for "no data" among floats and wide integers, and is exact as a float32.
NO_DATA = -(2**31)
# The same among bytes, which then grow to only twice their size.
_NO_BYTE = -(2**15)


class Decoded(NamedTuple):
    """One side of a window as numbers that the counter can take."""

    values: NDArray[Any]
    # What they are: the "ids" that the file stores, or class indices from "colors", a "threshold", an
    # "argmax" or the ids of "objects". A prediction that is "missing" has no class anywhere.
    kind: str
    # The file, after its palette.
    image: StoredImage
    # One more value that is void. A prediction holds it where it has no data.
    void: int | None = None
    # Where the truth has data; None is everywhere.
    valid: NDArray[np.bool_] | None = None
    # Whether some of its colours are in no colour table.
    unknown: bool = False
    # Under a threshold: its greatest score, and if that lies far below, the unit that it seems to be in.
    top: float = 0
    faint: thresholds.Unit | None = None
    # Where a prediction that was aligned to the truth has data; None is everywhere.
    covered: NDArray[np.bool_] | None = None
    # The ids of its objects, if a measure needs them.
    ids: NDArray[Any] | None = None
    # Of a soft prediction, its scores. Its `values` are then 0 wherever it has data.
    scores: NDArray[Any] | None = None


class SideDecoder:
    """Turns the stored values of the truth, or of the prediction, into labels. Each thread has its own."""

    def __init__(self, name: str, options: FileOptions) -> None:
        self.name, self.options, self.labels = name, options, options.labels
        self.threshold = options.thresholds.get(name)
        # What it has met so far: the foreground of a binary side, and each `Decoded.kind`.
        self.foreground: Foreground | None = None
        self.kinds: set[str] = set()
        self._is_soft = name == "pred" and options.is_soft
        self._holds_scores = options.holds_scores(name)
        self._takes_plain_ids = (
            not self._holds_scores and options.nodata is None and name not in options.unknown
        )
        self._is_argmax = options.choices[name].scores is not None
        self._buffer, self.palettes = Buffer(), PaletteRule(name, options)

    def decode(self, image: StoredImage) -> Decoded:
        """The values of one image. The text of an error follows the name of the file."""
        if image.lossy and not self._holds_scores:
            raise errors.lossy(self.name, self.options, image.lossy)
        if self._is_argmax:
            self.kinds.add("argmax")
            return self.with_gaps(Decoded(image.values, "argmax", image, valid=image.valid))
        if image.palette:
            image = self.palettes(image)
        is_bare = image.valid is None and image.nodata is None
        if self._takes_plain_ids and not image.colors and is_bare and image.values.dtype.kind in "iu":
            self.kinds.add("ids")
            return Decoded(image.values, "ids", image)
        decoded = self._from_colors(image) if image.colors else Decoded(image.values, "ids", image)
        values, kind, valid = decoded.values, decoded.kind, image.valid
        if self._holds_scores or (self.options.binary and values.dtype == bool and not self._ignores_bits):
            kind = "threshold"
        elif kind == "ids" and self.name in self.options.unknown:
            some = values.ravel()[surveyed_pixels(values.size)]
            raise errors.ids_unknown(self.options, whole_numbers(np.unique(some).tolist()))
        void = None
        if (nodata := self._nodata(image.nodata, kind)) is not None:
            if kind == "ids" and values.dtype.kind != "f" and nodata.is_integer() and abs(nodata) < 2**53:
                void = int(nodata)
            else:
                valid = both(valid, self._is_not(image, nodata))
        if self._is_soft:
            nothing = np.zeros_like(values, np.uint8)
            return self.with_gaps(Decoded(nothing, kind, image, valid=valid, scores=_ranked(values, valid)))
        if kind == "threshold":
            decoded = self._above(decoded, valid)
            values = decoded.values
        else:
            values = rounded(values, image.tolerance)
        self.kinds.add(kind)
        decoded = Decoded(values, kind, image, void, valid, decoded.unknown, decoded.top, decoded.faint)
        return self.with_gaps(decoded) if self.name == "pred" else decoded

    def with_gaps(self, pred: Decoded) -> Decoded:
        """The prediction with its `void` value wherever it has no data."""
        values, void, valid = pred.values, pred.void, pred.valid
        covered = both(valid, None if void is None else values != void) if self.options.resamples else None
        if valid is not None and not valid.all():
            unused = _NO_BYTE if values.dtype.itemsize == 1 else NO_DATA
            if void is None:
                void = unused if pred.kind == "ids" else len(self.labels)
            filler = np.float32(void) if values.dtype.kind == "f" else np.min_scalar_type(void).type(void)
            values = np.where(valid, values, filler)
        return pred._replace(values=values, void=void, valid=None, covered=covered)

    def unknown_colors(self, decoded: Decoded) -> InputError:
        """The error for a file with colours that are in no table."""
        pixels = decoded.image.values
        unknown = pixels[decoded.values > len(self.labels)][:, :3]
        colors = np.unique(unknown[:: len(unknown) // 100_000 + 1], axis=0).tolist()
        share, grey = len(unknown) / decoded.values.size, not is_colored(pixels).any()
        return errors.unknown_colors(self.name, self.options, list(map(tuple, colors)), share, grey)

    def classes(self, kind: str, void: int | None) -> dict[int, int | None]:
        """The class of each value that `decode` may give, or None if the value is void."""
        lookup = lookup_of(self.labels)
        if kind == "ids":
            lookup = lookup_of(binary_labels(self.labels, self.foreground)) if self.options.binary else lookup
            codes = dict(getattr(lookup, self.name).listed)
        else:  # A threshold's two values are not those that `ignore` lists.
            class_codes = lookup.class_codes(self.name if kind == "colors" else "pred")
            codes = dict(enumerate(class_codes[: lookup.stray]))
            if kind == "colors" and self.options.void_unknown_colors:
                codes[lookup.stray] = lookup.ignored
        if void is not None:
            codes[void] = lookup.ignored
        return {value: None if code == lookup.ignored else code for value, code in codes.items()}

    def void_values(self, kind: str, void: int | None) -> list[int]:
        """The values that have no class."""
        return [value for value, index in self.classes(kind, void).items() if index is None]

    @cached_property
    def _colors(self) -> ColorTable:
        classes = len(self.labels)
        codes = {color: classes if index is None else index for color, index in self.labels.colors.items()}
        return ColorTable(codes, classes + 1)

    @cached_property
    def _void_values(self) -> list[int]:
        """What the truth stores for void. A prediction with a threshold holds only scores."""
        return self.void_values("ids", None) if self.name == "truth" else []

    @cached_property
    def _ignores_bits(self) -> bool:
        return self.name == "truth" and not {0, 1}.isdisjoint(self.labels.ignore)

    def _from_colors(self, image: StoredImage) -> Decoded:
        pixels = image.values
        may_be_scores = self.name == "pred" and pixels.dtype.kind == "f" and len(self.labels) == 3
        if may_be_scores and is_colored(pixels).any():
            raise InputError("has three bands of floats that differ", [argmax_remedy(-1)])
        if self.options.reads_colors(self.name):
            if pixels.dtype != np.uint8:
                raise ValueError(f"has colours of type {pixels.dtype}, but a colour table has 8-bit colours")
            codes, all_known = self._colors.apply(pixels, self._buffer)
            decoded = Decoded(codes, "colors", image, unknown=not all_known)
            # Ids that were saved as RGB must not turn into void.
            voided = decoded.unknown and self.options.void_unknown_colors
            if voided and not is_colored(pixels).any() and not pixels[codes < len(self.labels)][:, :3].any():
                raise self.unknown_colors(decoded)
            return decoded
        if (values := grey_values(pixels, self._buffer)) is None:
            first = np.unravel_index(is_colored(pixels).argmax(), pixels.shape[:-1])
            raise errors.not_grey(self.name, self.options, tuple(pixels[first][:3].tolist()))
        return Decoded(values, "ids", image)

    def _nodata(self, tag: float | None, kind: str) -> float | None:
        if self.options.nodata is not None:
            return None if self.options.nodata == "none" else float(self.options.nodata)
        if tag is None or math.isnan(tag):
            return None
        if tag.is_integer():
            value, truth = int(tag), self.name == "truth"
            if kind == "colors":
                index = self.labels.colors.get((value, value, value))
            elif kind == "threshold" or self.options.binary:
                index = value if value in (0, 1) else None
            else:
                index = self.classes(kind, None).get(value)
            # `ignore` lists the truth's values, which in a prediction may stand for another class.
            same_ids = truth or self.labels.truth_map == self.labels.pred_map
            if (
                index is not None
                and not (same_ids and value in self.labels.ignore)
                and index not in self.labels.ignored_classes
            ):
                can_ignore = same_ids and not self.options.channels and (truth or not self._holds_scores)
                raise errors.nodata_is_a_class(self.options, value, self.labels.names[index], can_ignore)
        return tag

    def _is_not(self, image: StoredImage, number: float) -> NDArray[np.bool_]:
        """Scores between 0 and 1 are compared exactly, and all else within the format's tolerance."""
        is_exact = self._holds_scores and 0 <= number <= 1
        values = image.values if is_exact else rounded(image.values, image.tolerance)
        return _differs(values, number, image.colors)

    def _above(self, decoded: Decoded, valid: NDArray[np.bool_] | None) -> Decoded:
        """The values as 0 and 1, with the codes for void and for NaN. Bools need no threshold."""
        values, threshold, classes = decoded.values, self.threshold or 0, len(self.labels)
        if not self.options.is_meant(self.name):
            thresholds.check_levels(self.name, threshold, len(decoded.image.palette) // 3)
        scored = None
        for value in self._void_values:
            scored = both(scored, self._is_not(decoded.image._replace(values=values, colors=False), value))
        kept: Any = True if scored is None and valid is None else both(scored, valid)
        top, faint = values.max(initial=0, where=kept), None
        if values.dtype == bool:
            above = values.astype(np.uint8) if threshold >= 0 else np.ones(values.shape, np.uint8)
        else:
            cut = threshold if values.dtype.kind == "f" else math.floor(threshold)
            with np.errstate(over="ignore"):
                above = (values > cut).view(np.uint8)
            if top != top:
                above[np.isnan(values)] = classes + 1
            elif not self.options.is_meant(self.name):
                thresholds.check_unit(self.name, threshold, values, kept, float(top))
                faint = thresholds.smaller_unit(threshold, values, kept, float(top))
        if scored is not None:
            above[~scored] = classes
        return Decoded(above, "threshold", decoded.image, top=float(top), faint=faint)


class MaskDecoder:
    """Reads the files that say which pixels to score. Each thread has its own."""

    def __init__(self, options: FileOptions) -> None:
        self._options, self._palettes = options, PaletteRule("mask", options)

    def inside(self, image: StoredImage) -> NDArray[np.bool_] | None:
        """Where a file keeps pixels."""
        if image.lossy:
            raise errors.lossy("mask", self._options, image.lossy)
        mask = self._palettes(image)
        kept = both(mask.valid, _differs(mask.values, 0, mask.colors))
        if mask.values.dtype.kind == "f" and not mask.colors:
            kept = both(kept, np.abs(mask.values) > mask.tolerance)
        if mask.nodata:
            kept = both(kept, _differs(mask.values, mask.nodata, mask.colors))
        return kept


def _ranked(scores: NDArray[Any], valid: NDArray[np.bool_] | None) -> NDArray[Any]:
    """The scores, with the lowest of all where there are no data: no threshold makes those positive."""
    if valid is None or valid.all():
        return scores
    return np.where(valid, scores, np.finfo(np.float32).min)


def _differs(values: NDArray[Any], number: float, colors: bool) -> NDArray[np.bool_]:
    if colors:
        red, green, blue = (_differs(values[..., channel], number, False) for channel in range(3))
        return red | green | blue
    is_whole = abs(number) < 2**53 and not number % 1
    with np.errstate(over="ignore"):
        differs: NDArray[np.bool_] = values != (int(number) if is_whole else number)
    return differs & (values == values) if math.isnan(number) else differs
