"""The parts of the page for soft predictions: curves, and the reliability diagram."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.report.colors import LINES
from segscore.report.html.markup import escape, scrolling, section, swatch, text_table
from segscore.report.plots import thinned

# The x and y of some lines in the unit square, by their legends; and the titles of the axes.
Chart: TypeAlias = tuple[Mapping[str, tuple[NDArray[Any], NDArray[Any]]], tuple[str, str]]

_SIDE, _MARGIN = 320, 48


def curves_section(rows: Sequence[Sequence[str]], charts: Sequence[Chart], bound: str) -> str:
    """The table of scores, and the charts."""
    note = f"Pooled over all pixels, at all thresholds. {bound}."
    if any(len(lines) > len(LINES) for lines, _ in charts):
        note += f" The first {len(LINES)} classes are drawn."
    drawn = "".join(map(_figure, charts))
    body = f'{scrolling(text_table(rows))}<div class="charts">{drawn}</div>'
    return section("curves", "Curves", note, body)


def calibration_section(
    rows: Sequence[Sequence[str]], confidence: NDArray[Any], accuracy: NDArray[Any], verdict: str
) -> str:
    """The table of the bins, and each one's accuracy at its mean confidence."""
    filled, diagonal = ~np.isnan(confidence), np.array([0.0, 1.0])
    lines = {"accuracy": (confidence[filled], accuracy[filled]), "calibrated": (diagonal, diagonal)}
    figure = _figure((lines, ("confidence", "accuracy")))
    body = f'<div class="charts">{figure}{scrolling(text_table(rows))}</div>'
    return section("calibration", "Calibration", f"{verdict}.", body)


def notes_section(notes: Sequence[str]) -> str:
    """Some lines of small print."""
    return f'\n<section id="notes"><p class="note">{"<br>".join(map(escape, notes))}</p></section>'


def _figure(chart: Chart) -> str:
    lines, (across, up) = chart
    parts, keys = [], []
    for step in range(6):
        x, y = _place(step / 5, step / 5)
        parts.append(
            f'<path d="M{x:g} 8v{_SIDE}M{_MARGIN} {y:g}h{_SIDE}"/>'
            f'<text class="value" x="{x:g}" y="{_SIDE + 20}">{step / 5:g}</text>'
            f'<text class="value" x="{_MARGIN - 14}" y="{y:g}">{step / 5:g}</text>'
        )
    for (legend, points), color in zip(lines.items(), LINES, strict=False):
        places = [f"{x:.1f},{y:.1f}" for x, y in zip(*_place(*thinned(*points)), strict=True)]
        # The first point comes twice, so that a line of one point shows as a dot.
        parts.append(f'<polyline stroke="rgb{color}" points="{" ".join([*places[:1], *places])}"/>')
        keys.append(swatch(color, legend))
    middle, size = _SIDE // 2, _SIDE + _MARGIN + 12
    return (
        f'<figure><svg role="img" aria-label="{up} by {across}" width="{size}" height="{size - 8}">'
        f'{"".join(parts)}<text class="axis" x="{_MARGIN + middle}" y="{_SIDE + 40}">{across}</text>'
        f'<text class="axis" transform="translate(8 {middle + 8}) rotate(-90)">{up}</text></svg>'
        f'<figcaption class="legend">{"".join(keys)}</figcaption></figure>'
    )


def _place(x: Any, y: Any) -> tuple[Any, Any]:
    """From the unit square to the picture's pixels."""
    return _MARGIN + x * _SIDE, 8 + (1 - y) * _SIDE
