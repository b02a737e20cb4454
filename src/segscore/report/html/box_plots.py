"""The per-case tables of the page, with a box plot in each row."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from segscore.report.html.markup import cell, escape, table
from segscore.report.rows import CaseRow
from segscore.report.text import number

_WIDTH = 240
_ENDS = "min", "q1", "median", "q3", "max"


def case_table(rows: Sequence[CaseRow], unit: str | None) -> str:
    """All boxes share one scale: 0 to 1 for a fraction, and otherwise from 0 to the furthest finite value."""
    (titles, _), *body = rows
    values = [row.statistics[end] for row in body if row.statistics for end in _ENDS]
    finite = [0, *(value for value in values if value is not None and math.isfinite(value))]
    low, high = (min(finite), max(finite) or 1) if unit else (0, 1)

    def cells(row: CaseRow) -> list[str]:
        own, (name, *texts) = row.statistics or {}, row.cells
        counts = [int(text.replace(",", "")) if text else None for text in texts[4:]]
        orders = [*(own.get(key) for key in ("cases", "mean", "median", "q1")), *counts]
        plot = _box(own, low, high) if own.get("cases") else ""
        return [cell(escape(name)), cell(plot, own.get("median")), *map(cell, texts, orders)]

    scale = f"{number(low, unit)} to {number(high, unit)}" if unit else "0 to 1"
    head = [titles[0], f"box plot, {scale}", *titles[1:]]
    classes, means = ([cells(row) for row in body if bool(row.statistics) == kind] for kind in (True, False))
    return table(head, classes, "sortable", means)


def _box(statistics: Mapping[str, Any], low: float, high: float) -> str:
    """The box holds the middle half of the cases, and the whiskers all. An arrow stands for infinity."""
    shares = (min((statistics[end] - low) / (high - low), 1) for end in _ENDS)
    least, first, median, third, most = (round(2 + share * (_WIDTH - 4), 1) for share in shares)
    end = "m-6-5l6 5l-6 5" if math.isinf(statistics["max"]) else "m0-4v8"
    return (
        f'<svg class="box" role="img" aria-label="box plot" width="{_WIDTH}" height="16">'
        f'<path class="whiskers" d="M{least} 4v8m0-4H{most}{end}"/>'
        f'<rect x="{first}" y="2" width="{third - first:.1f}" height="12"/>'
        f'<path class="median" d="M{median} 1v14"/></svg>'
    )
