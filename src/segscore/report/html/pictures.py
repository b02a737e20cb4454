"""Small pictures of a sample: its truth, its prediction and where they differ."""

from __future__ import annotations

import base64
import colorsys
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segscore.labels.arguments import Color
from segscore.labels.scheme import Labels

NO_CLASS: Color = (40, 40, 46)
RIGHT: Color = (236, 238, 241)
WRONG: Color = (214, 40, 57)


def class_colors(labels: Labels) -> list[Color]:
    """Each class's first colour, or else one whose hue is a golden angle from its neighbour's."""
    own = {index: color for color, index in reversed(list(labels.colors.items()))}

    def made_up(index: int) -> Color:
        hue, light = (0.53 - 0.381966 * index) % 1, (0.66, 0.5, 0.58)[index % 3]
        red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue, light, 0.38))
        return red, green, blue

    return [own.get(index) or made_up(index) for index in range(len(labels))]


def triptych(truth: NDArray[Any], pred: NDArray[Any], colors: Sequence[Color]) -> dict[str, str]:
    """Three PNG data URLs by title, from codes in which `len(colors)` is no class."""
    verdicts = np.where(truth == len(colors), 2, truth != pred)
    return {
        "truth": _png(truth, [*colors, NO_CLASS]),
        "prediction": _png(pred, [*colors, NO_CLASS]),
        "errors": _png(verdicts, [RIGHT, WRONG, NO_CLASS]),
    }


def _png(codes: NDArray[Any], colors: Sequence[Color]) -> str:
    file = io.BytesIO()
    Image.fromarray(np.array(colors, np.uint8)[codes]).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
