"""From what a file stores to values that the counter can take, by the rules for its side."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.scheme import scheme_of
from segscore.files import remedies
from segscore.files.colors import ColorTable, grey_values, is_colored
from segscore.files.layer import Buffer, Layer, both
from segscore.files.palettes import PaletteCheck
from segscore.files.rules import Rules, threshold_flag

# Stands for "no data" among floats and wide integers, and is exact as a float32.
NO_DATA = -(2**31)


class Coded(NamedTuple):
    """Values, and how to read them: "ids", "colors" or "threshold", with `void` as one more void value.

    Only the truth has `valid`; a prediction holds `void` where it has no data.
    """

    values: NDArray[Any]
    kind: str
    void: int | None = None
    valid: NDArray[np.bool_] | None = None


class Side:
    """One thread's view of the truth or the prediction.

    Under --binary, `learnt` gathers the values other than 0 that were met, each with its first file.
    """

    def __init__(self, name: str, rules: Rules) -> None:
        self.name, self.rules, self.labels = name, rules, rules.labels
        self.threshold = rules.thresholds.get(name)
        self.learnt: dict[int, str] = {}
        self.kinds: set[str] = set()
        self._buffer = Buffer()

    def code(self, layer: Layer) -> Coded:
        """Raises a ValueError whose text follows the name of the file."""
        values, kind, valid = layer.values, "ids", layer.valid
        if layer.lossy and self.threshold is None:
            raise ValueError(remedies.lossy(self.name, layer.lossy))
        if layer.palette:
            self._check_palette(layer)
        if layer.colors:
            values, kind = self._from_colors(values)
        if self.threshold is not None:
            kind = "threshold"
        elif kind == "ids" and self.name in self.rules.unknown:
            raise ValueError(remedies.ids_unknown(self.labels))
        void = None
        if (nodata := self._nodata(layer.nodata, kind)) is not None:
            if kind == "ids" and values.dtype.kind != "f" and nodata.is_integer() and abs(nodata) < 2**53:
                void = int(nodata)
            else:
                valid = both(valid, self._is_not(layer, nodata))
        if self.threshold is not None:
            values, valid = self._above(layer._replace(values=values, colors=False), valid, self.threshold)
        elif layer.tolerance and values.dtype.kind == "f":
            values = _rounded(values, layer.tolerance)
        self.kinds.add(kind)
        if valid is None or self.name == "truth":
            return Coded(values, kind, void, valid)
        if valid.all():
            return Coded(values, kind, void)
        void = void if void is not None else NO_DATA if kind == "ids" else len(self.labels)
        filler = np.float32(void) if values.dtype.kind == "f" else np.min_scalar_type(void).type(void)
        return Coded(np.where(valid, values, filler), kind, void)

    def table(self, kind: str, void: int | None) -> dict[int, int | None]:
        """The class of each value that `code` may give, with ignoring already applied."""
        classes, truth = len(self.labels), self.name == "truth"
        table: dict[int, int | None]
        if kind != "ids":
            dropped = self.labels.ignored_classes if truth and kind == "colors" else ()
            table = {i: None if i in dropped else i for i in range(classes)} | {classes: None}
        elif self.rules.binary:
            table = {0: 0} | {value: None if value in self.labels.ignore else 1 for value in self.learnt}
            table |= dict.fromkeys(self.labels.ignore if truth else ())
        else:
            table = {value: None if code == classes else code for value, code in self._listed.items()}
        return table if void is None else table | {void: None}

    @cached_property
    def _listed(self) -> Mapping[int, int]:
        scheme = scheme_of(self.labels)
        return (scheme.truth if self.name == "truth" else scheme.pred).listed

    @cached_property
    def _check_palette(self) -> PaletteCheck:
        return PaletteCheck(self.name, self.rules, self._listed)

    @cached_property
    def _colors(self) -> ColorTable:
        classes = len(self.labels)
        codes = {color: classes if index is None else index for color, index in self.labels.colors.items()}
        return ColorTable(codes, classes + 1)

    def _from_colors(self, pixels: NDArray[Any]) -> tuple[NDArray[Any], str]:
        by_table = self.labels.colors and self.name not in self.rules.stated and self.threshold is None
        if by_table:
            if pixels.dtype != np.uint8:
                raise ValueError(f"has colours of type {pixels.dtype}, but a colour table has 8-bit colours")
            return self._colors.apply(pixels, self._buffer)[0], "colors"
        if (values := grey_values(pixels, self._buffer)) is None:
            first = np.unravel_index(is_colored(pixels).argmax(), pixels.shape[:-1])
            raise ValueError(remedies.not_grey(self.name, self.rules, tuple(pixels[first][:3].tolist())))
        return values, "ids"

    def _nodata(self, tag: float | None, kind: str) -> float | None:
        if self.rules.nodata is not None:
            return None if self.rules.nodata == "none" else float(self.rules.nodata)
        if tag is None or math.isnan(tag):
            return None
        if tag.is_integer():
            value, truth = int(tag), self.name == "truth"
            if kind == "colors":
                index = self.labels.colors.get((value, value, value))
            elif kind == "threshold" or self.rules.binary:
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
                raise ValueError(remedies.nodata_is_a_class(value, self.labels.names[index], same_ids))
        return tag

    def _is_not(self, layer: Layer, number: float) -> NDArray[np.bool_]:
        """Scores between 0 and 1 are compared exactly, and all else within the format's tolerance."""
        exact = not layer.tolerance or (self.threshold is not None and 0 <= number <= 1)
        values = (
            layer.values
            if exact or layer.values.dtype.kind != "f"
            else _rounded(layer.values, layer.tolerance)
        )
        return _differs(values, number, layer.colors)

    def _above(
        self, layer: Layer, valid: NDArray[np.bool_] | None, threshold: float
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_] | None]:
        values, levels = layer.values, 2 if layer.values.dtype == bool else len(layer.palette) // 3
        if 1 < levels <= threshold + 1:
            raise ValueError(remedies.threshold_above_all(threshold_flag(self.name), threshold, levels - 1))
        for value, code in self._listed.items() if self.name == "truth" else ():
            if code == len(self.labels):
                valid = both(valid, self._is_not(layer, value))
        kept: Any = True if valid is None else valid
        if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                above = (values > threshold).view(np.uint8)
            if np.isnan(values.max(initial=0)):
                above[np.isnan(values)] = len(self.labels) + 1
            return above, valid
        if 0 < threshold < 1 and (top := values.max(initial=0, where=kept)) > 1:
            raise ValueError(
                remedies.threshold_in_wrong_units(threshold_flag(self.name), threshold, int(top))
            )
        whole = values.view(np.uint8) if values.dtype == bool else values
        return (whole > math.floor(threshold)).view(np.uint8), valid


def inside(mask: Layer, obey_tag: bool) -> NDArray[np.bool_] | None:
    """Where a --mask file keeps pixels."""
    if mask.lossy:
        raise ValueError(remedies.lossy("mask", mask.lossy))
    kept = both(mask.valid, _differs(mask.values, 0, mask.colors))
    if mask.values.dtype.kind == "f" and not mask.colors:
        kept = both(kept, np.abs(mask.values) > mask.tolerance)
    return (
        kept
        if not (obey_tag and mask.nodata)
        else both(kept, _differs(mask.values, mask.nodata, mask.colors))
    )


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
