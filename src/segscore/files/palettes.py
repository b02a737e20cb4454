"""Palette images give their indices. These checks refuse one whose own palette says that they are wrong."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from segscore.files.layer import Layer
from segscore.files.rules import Rules
from segscore.labels import Color, abridge


class PaletteCheck:
    """For one side. `listed` has the code of each value that the side may hold."""

    def __init__(self, side: str, rules: Rules, listed: Mapping[int, int]) -> None:
        self._side, self._rules, self._listed = side, rules, listed
        self._harmless = b""

    def __call__(self, layer: Layer) -> None:
        """Raises a ValueError whose text follows the name of the file."""
        if layer.palette == self._harmless or self._side in self._rules.stated:
            return
        colors: list[Color] = list(zip(*[iter(layer.palette)] * 3, strict=False))
        conflicts = {index for index, color in enumerate(colors) if self._conflicts(index, color)}
        if not (conflicts or layer.renumbered):
            self._harmless = layer.palette
            return
        used = {
            i: colors[i]
            for i in np.flatnonzero(np.bincount(layer.values.ravel())).tolist()
            if i < len(colors)
        }
        if conflicts & used.keys() and all(color in self._rules.labels.colors for color in used.values()):
            raise ValueError(
                "has a palette whose colours name other classes than its indices do; "
                f"save it as RGB to go by the colours, or pass --{self._side}-ids to go by the indices"
            )
        if layer.renumbered and self._were_values(used):
            raise ValueError(
                f"is a GIF that shows the greys {abridge(red for red, _, _ in used.values())} but stores "
                f"them as {abridge(used)}, as Pillow does without optimize=False; save it as PNG, "
                f"or pass --{self._side}-ids index if the stored values are meant"
            )

    def _conflicts(self, index: int, color: Color) -> bool:
        named = self._rules.labels.colors.get(color)
        return named is not None and self._listed.get(index, named) != named

    def _were_values(self, used: Mapping[int, Color]) -> bool:
        """Whether the indices only rank greys that would be labels too, and other ones."""
        greys = [red for red, green, blue in used.values() if red == green == blue]
        if list(used) != list(range(len(greys))) or greys != sorted(set(greys)) or greys == list(used):
            return False
        if self._side in self._rules.thresholds:
            return [grey > self._rules.thresholds[self._side] for grey in greys] != [
                index > self._rules.thresholds[self._side] for index in used
            ]
        if self._rules.binary:
            return greys[0] > 0 or not set(greys[1:]).isdisjoint(self._rules.labels.ignore)
        return all(grey in self._listed for grey in greys)
