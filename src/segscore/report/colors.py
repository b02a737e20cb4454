"""The colours of errors and of classes.

Those of errors can be told apart with any common colour blindness.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from segscore.labels.arguments import Color
from segscore.labels.scheme import Labels

MISS: Color = (0, 114, 255)
FALSE_POSITIVE: Color = (255, 140, 0)
OTHER_ERROR: Color = (150, 60, 170)
HIT: Color = (150, 215, 160)
RIGHT: Color = (240, 241, 244)
NO_CLASS: Color = (40, 40, 46)
# What may become of an object.
FATES: dict[str, Color] = {
    "no object": RIGHT,
    "matched": HIT,
    "missed": MISS,
    "false": FALSE_POSITIVE,
    "split": (240, 228, 66),
    "merged": OTHER_ERROR,
}
# By the codes of an error map.
ERROR_MAP = {0: RIGHT, 1: MISS, 2: FALSE_POSITIVE, 3: OTHER_ERROR, 255: NO_CLASS}

# Two colours are told apart at this distance in RGB. All of `_DISTINCT` are, and from `NO_CLASS`.
_APART = 48
_DISTINCT: tuple[Color, ...] = (
    *((205, 210, 218), (214, 69, 65), (52, 120, 198), (240, 190, 50), (66, 160, 90), (142, 88, 184)),
    *((236, 130, 50), (70, 195, 205), (226, 110, 176), (140, 94, 60), (170, 205, 70), (30, 70, 130)),
    *((250, 175, 160), (20, 110, 105), (140, 30, 70), (150, 170, 245), (125, 130, 135), (150, 230, 175)),
    *((115, 120, 20), (250, 240, 165), (205, 30, 210), (85, 40, 230), (40, 235, 90), (190, 155, 110)),
)
# For lines on white, which the pale first one would not show on.
LINES = _DISTINCT[2:0:-1] + _DISTINCT[3:]


def class_colors(labels: Labels) -> list[Color]:
    """Each class's first colour, or else one of a list that repeats."""
    own = {index: color for color, index in reversed(list(labels.colors.items()))}
    return [own.get(index) or _DISTINCT[index % len(_DISTINCT)] for index in range(len(labels))]


def told_apart(wanted: Iterable[Color]) -> list[Color]:
    """The colours of the classes in one picture, the largest first.

    One that looks like an earlier one gives way to the most distinct colour that is left.
    """
    taken = [NO_CLASS]

    def distance(candidate: Color) -> float:
        return min(math.dist(candidate, other) for other in taken)

    for color in wanted:
        taken.append(color if distance(color) >= _APART else max(_DISTINCT, key=distance))
    return taken[1:]
