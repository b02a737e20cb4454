"""The confusion matrix as SVG, so that the page needs no plotting library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.report.html.markup import escape
from segscore.report.text import amount, percent_label, shorten

_INK = "#123f7d"
# Fainter cells would look white, and leaving them out bounds the size of the page.
_FAINTEST = 0.001


def heatmap_svg(
    rows: Sequence[str], columns: Sequence[str], counts: NDArray[Any], shares: NDArray[Any]
) -> str:
    """Rows are the truth. Ink grows with the square root of a share, so that small confusions show."""
    size = max(13, min(560 // len(columns), 27 + 72 // len(columns)))
    font = min(13, size - 3)
    left, top = (30 + round(0.62 * font * max(len(shorten(n)) for n in side)) for side in (rows, columns))
    width, height = size * len(columns), size * len(rows)
    parts = [
        f'<text class="axis" x="{width / 2}" y="{12 - top}">prediction</text>',
        f'<text class="axis" transform="rotate(-90)" x="{-height / 2}" y="{12 - left}">truth</text>',
    ]
    for k, name in enumerate(rows):
        parts.append(f'<text class="row" x="-6" y="{size * (k + 0.5)}">{escape(shorten(name))}</text>')
    for k, name in enumerate(columns):
        parts.append(
            f'<text transform="rotate(-90)" x="6" y="{size * (k + 0.5)}">{escape(shorten(name))}</text>'
        )
    for row, column in np.argwhere(shares >= _FAINTEST).tolist():
        share, x, y = float(shares[row, column]), size * column, size * row
        tip = f"{rows[row]} as {columns[column]}: {amount(counts[row, column].item())} pixels, {share:.1%}"
        parts.append(
            f'<rect x="{x}" y="{y}" width="{size}" height="{size}" fill="{_INK}" '
            f'fill-opacity="{share**0.5:.2f}"><title>{escape(tip)}</title></rect>'
        )
        if size >= 20:
            kind = "value on-dark" if share > 0.35 else "value"
            parts.append(
                f'<text class="{kind}" x="{x + size / 2}" y="{y + size / 2}">{percent_label(share)}</text>'
            )
    across = "".join(f"M0 {size * k}h{width}" for k in range(len(rows) + 1))
    down = "".join(f"M{size * k} 0v{height}" for k in range(len(columns) + 1))
    full = left + width + 24, top + height + 2
    return (
        f'<svg role="img" aria-label="confusion matrix" width="{full[0]}" height="{full[1]}" '
        f'viewBox="{-left} {-top} {full[0]} {full[1]}" font-size="{font}">'
        f'<path d="{across}{down}"/>{"".join(parts)}</svg>'
    )
