"""From what a file stores to values that the counter can take, by the rules for its side."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.errors.readings import surveyed_pixels, whole_numbers
from segscore.backends.inputs.lookup import lookup_of
from segscore.files.decoding import errors, thresholds
from segscore.files.decoding.colors import ColorTable, grey_values, is_colored
from segscore.files.decoding.palettes import PaletteRule
from segscore.files.formats.image import Buffer, StoredImage, both
from segscore.files.options import FileOptions
from segscore.support.errors import InputError

# Stands for "no data" among floats and wide integers, and is exact as a float32.
NO_DATA = -(2**31)


class Decoded(NamedTuple):
    """Values, and how to read them: "ids", "colors" or "threshold", with `void` as one more void value.

    Only the truth has `valid`; a prediction holds `void` where it has no data. `layer` is the file after its
    palette. `unknown` says that some of its colours are in no table, and `top` is its greatest score.
    If its scores are `faint` for the threshold, that has the unit which they seem to be in.
    """

    values: NDArray[Any]
    kind: str
    layer: StoredImage
    void: int | None = None
    valid: NDArray[np.bool_] | None = None
    unknown: bool = False
    top: float = 0
    faint: thresholds.Unit | None = None


class SideDecoder:
    """One thread's view of the truth or the prediction.

    For binary sides, `learnt` gathers the values other than 0 that were met, each with its first file.
    """

    def __init__(self, name: str, options: FileOptions) -> None:
        self.name, self.options, self.labels = name, options, options.labels
        self.threshold = options.thresholds.get(name)
        self.learnt: dict[int, str] = {}
        self.kinds: set[str] = set()
        self._takes_plain_ids = (
            self.threshold is None and options.nodata is None and name not in options.unknown
        )
        self._buffer, self.palettes = Buffer(), PaletteRule(name, options)

    def code(self, layer: StoredImage) -> Decoded:
        """Raises an `InputError` whose text follows the name of the file."""
        if layer.lossy and self.threshold is None:
            raise errors.lossy(self.name, self.options, layer.lossy)
        if layer.palette:
            layer = self.palettes(layer)
        is_bare = layer.valid is None and layer.nodata is None
        if self._takes_plain_ids and not layer.colors and is_bare and layer.values.dtype.kind in "iu":
            self.kinds.add("ids")
            return Decoded(layer.values, "ids", layer)
        coded = self._from_colors(layer) if layer.colors else Decoded(layer.values, "ids", layer)
        values, kind, valid = coded.values, coded.kind, layer.valid
        if self.threshold is not None or (
            self.options.binary and values.dtype == bool and not self._ignores_bits
        ):
            kind = "threshold"
        elif kind == "ids" and self.name in self.options.unknown:
            some = values.ravel()[surveyed_pixels(values.size)]
            raise errors.ids_unknown(self.options, whole_numbers(np.unique(some).tolist()))
        void = None
        if (nodata := self._nodata(layer.nodata, kind)) is not None:
            if kind == "ids" and values.dtype.kind != "f" and nodata.is_integer() and abs(nodata) < 2**53:
                void = int(nodata)
            else:
                valid = both(valid, self._is_not(layer, nodata))
        if kind == "threshold":
            coded = self._above(coded, valid)
            values = coded.values
        elif layer.tolerance and values.dtype.kind == "f":
            values = _rounded(values, layer.tolerance)
        self.kinds.add(kind)
        if valid is not None and self.name == "pred":
            if not valid.all():
                void = void if void is not None else NO_DATA if kind == "ids" else len(self.labels)
                filler = np.float32(void) if values.dtype.kind == "f" else np.min_scalar_type(void).type(void)
                values = np.where(valid, values, filler)
            valid = None
        return Decoded(values, kind, layer, void, valid, coded.unknown, coded.top, coded.faint)

    def unknown_colors(self, coded: Decoded) -> InputError:
        """The error for a file with colours that are in no table."""
        pixels = coded.layer.values
        unknown = pixels[coded.values > len(self.labels)][:, :3]
        colors = np.unique(unknown[:: len(unknown) // 100_000 + 1], axis=0).tolist()
        share, grey = len(unknown) / coded.values.size, not is_colored(pixels).any()
        return errors.unknown_colors(self.name, self.options, list(map(tuple, colors)), share, grey)

    def table(self, kind: str, void: int | None) -> dict[int, int | None]:
        """The class of each value that `code` may give, with ignoring already applied."""
        classes, truth = len(self.labels), self.name == "truth"
        table: dict[int, int | None]
        if kind != "ids":
            dropped = self.labels.ignored_classes if truth and kind == "colors" else ()
            table = {i: None if i in dropped else i for i in range(classes)} | {classes: None}
            if kind == "colors" and self.options.void_unknown_colors:
                table[classes + 1] = None
        elif self.options.binary:
            table = {0: 0} | {value: None if value in self.labels.ignore else 1 for value in self.learnt}
            table |= dict.fromkeys(self.labels.ignore if truth else ())
        else:
            table = {value: None if code == classes else code for value, code in self._listed.items()}
        return table if void is None else table | {void: None}

    @cached_property
    def _listed(self) -> Mapping[int, int]:
        scheme = lookup_of(self.labels)
        return (scheme.truth if self.name == "truth" else scheme.pred).listed

    @cached_property
    def _colors(self) -> ColorTable:
        classes = len(self.labels)
        codes = {color: classes if index is None else index for color, index in self.labels.colors.items()}
        return ColorTable(codes, classes + 1)

    @cached_property
    def _void_values(self) -> list[int]:
        """What the truth stores for void. A prediction with a threshold holds only scores."""
        return [v for v, code in self._listed.items() if code == len(self.labels) and self.name == "truth"]

    @cached_property
    def _ignores_bits(self) -> bool:
        return self.name == "truth" and not {0, 1}.isdisjoint(self.labels.ignore)

    def _from_colors(self, layer: StoredImage) -> Decoded:
        pixels = layer.values
        if self.options.reads_colors(self.name):
            if pixels.dtype != np.uint8:
                raise ValueError(f"has colours of type {pixels.dtype}, but a colour table has 8-bit colours")
            codes, all_known = self._colors.apply(pixels, self._buffer)
            coded = Decoded(codes, "colors", layer, unknown=not all_known)
            # Ids that were saved as RGB must not turn into void.
            voided = coded.unknown and self.options.void_unknown_colors
            if voided and not is_colored(pixels).any() and not pixels[codes < len(self.labels)][:, :3].any():
                raise self.unknown_colors(coded)
            return coded
        if (values := grey_values(pixels, self._buffer)) is None:
            first = np.unravel_index(is_colored(pixels).argmax(), pixels.shape[:-1])
            raise errors.not_grey(self.name, self.options, tuple(pixels[first][:3].tolist()))
        return Decoded(values, "ids", layer)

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
                index = self.table(kind, None).get(value)
            # `ignore` lists the truth's values, which in a prediction may stand for another class.
            same_ids = truth or self.labels.truth_map == self.labels.pred_map
            if (
                index is not None
                and not (same_ids and value in self.labels.ignore)
                and index not in self.labels.ignored_classes
            ):
                raise errors.nodata_is_a_class(self.options, value, self.labels.names[index], same_ids)
        return tag

    def _is_not(self, layer: StoredImage, number: float) -> NDArray[np.bool_]:
        """Scores between 0 and 1 are compared exactly, and all else within the format's tolerance."""
        exact = not layer.tolerance or (self.threshold is not None and 0 <= number <= 1)
        values = (
            layer.values
            if exact or layer.values.dtype.kind != "f"
            else _rounded(layer.values, layer.tolerance)
        )
        return _differs(values, number, layer.colors)

    def _above(self, coded: Decoded, valid: NDArray[np.bool_] | None) -> Decoded:
        """The values as 0 and 1, with the codes for void and for NaN. Bools need no threshold."""
        values, threshold, classes = coded.values, self.threshold or 0, len(self.labels)
        if not self.options.is_meant(self.name):
            thresholds.check_levels(self.name, threshold, len(coded.layer.palette) // 3)
        scored = None
        for value in self._void_values:
            scored = both(scored, self._is_not(coded.layer._replace(values=values, colors=False), value))
        kept: Any = True if scored is None and valid is None else both(scored, valid)
        top, faint = values.max(initial=0, where=kept), None
        if values.dtype == bool:
            above = values.astype(np.uint8) if threshold >= 0 else np.ones(values.shape, np.uint8)
        else:
            with np.errstate(over="ignore"):
                above = (values > (threshold if values.dtype.kind == "f" else math.floor(threshold))).view(
                    np.uint8
                )
            if top != top:
                above[np.isnan(values)] = classes + 1
            elif not self.options.is_meant(self.name):
                thresholds.check_unit(self.name, threshold, values, kept, float(top))
                faint = thresholds.smaller_unit(threshold, values, kept, float(top))
        if scored is not None:
            above[~scored] = classes
        return Decoded(above, "threshold", coded.layer, top=float(top), faint=faint)


class MaskDecoder:
    """One thread's view of the files that say which pixels to score."""

    def __init__(self, options: FileOptions) -> None:
        self._options, self._palettes = options, PaletteRule("mask", options)

    def inside(self, layer: StoredImage) -> NDArray[np.bool_] | None:
        """Where a file keeps pixels."""
        if layer.lossy:
            raise errors.lossy("mask", self._options, layer.lossy)
        mask = self._palettes(layer)
        kept = both(mask.valid, _differs(mask.values, 0, mask.colors))
        if mask.values.dtype.kind == "f" and not mask.colors:
            kept = both(kept, np.abs(mask.values) > mask.tolerance)
        if mask.nodata:
            kept = both(kept, _differs(mask.values, mask.nodata, mask.colors))
        return kept


def _differs(values: NDArray[Any], number: float, colors: bool) -> NDArray[np.bool_]:
    if colors:
        red, green, blue = (_differs(values[..., channel], number, False) for channel in range(3))
        return red | green | blue
    with np.errstate(over="ignore"):
        differs: NDArray[np.bool_] = values != (
            int(number) if abs(number) < 2**53 and not number % 1 else number
        )
    return differs & (values == values) if math.isnan(number) else differs


def _rounded(values: NDArray[Any], tolerance: float) -> NDArray[Any]:
    """Values that are too far from a whole number stay, so that an error can name them if they count."""
    whole: NDArray[Any] = np.rint(values)
    if not np.array_equal(whole, values):
        with np.errstate(invalid="ignore"):
            np.copyto(whole, values, where=np.abs(whole - values) > tolerance)
    return whole
