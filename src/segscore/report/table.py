"""Scores as plain text for a terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from segscore.report.text import COLUMN_TITLES, HEADLINE_TITLES, amount, conventions, fraction, printable

_WIDTH = 100


def columns(rows: Sequence[Sequence[object]], header: bool = True) -> str:
    """Aligned columns: the first to the left and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if header:
        cells.insert(1, ["-" * width for width in widths])

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip()

    return "\n".join(map(line, cells))


def scores_text(summary: Mapping[str, Any]) -> str:
    """The class table, the group table if there is one, the headline scores and the conventions."""
    counted = set(summary["mean_over"])
    names = [name if name in counted else f"{name} *" for name in summary["classes"]]
    blocks = [_per_class("class", names, summary)]
    headlines = [(title, fraction(summary[name])) for name, title in HEADLINE_TITLES.items()]
    if groups := summary.get("groups"):
        blocks.append(_per_class("group", groups["names"], groups))
        headlines.append(("group mIoU", fraction(groups["miou"])))
    if missed := sum(summary["missed"]):
        headlines.append(("pixels predicted as no class", amount(missed)))
    left_out = "\n* not in the class means" * (len(counted) < len(names))
    return "\n\n".join([*blocks, columns(headlines, header=False), conventions(summary) + left_out])


def matrix_text(names: Sequence[str], matrix: Any, missed: Any) -> list[str]:
    """The confusion matrix as one block, or as none if it is too wide. Digits are bare, for copying."""
    if 3 * len(names) > _WIDTH:
        return []
    extra = ["no class"] * bool(missed.any())
    rows = [
        [amount(count).replace(",", "") for count in [*row, lost][: len(names) + len(extra)]]
        for row, lost in zip(matrix.tolist(), missed.tolist(), strict=True)
    ]
    numbered = [f"{index} {name}" for index, name in enumerate(names)]
    for top, side in ((names, names), (range(len(names)), numbered)):
        body = [[name, *row] for name, row in zip(side, rows, strict=True)]
        text = columns([["truth \\ prediction", *top, *extra], *body])
        if max(map(cell_len, text.splitlines())) <= _WIDTH:
            return [text]
    return []


def _per_class(title: str, names: Sequence[str], scores: Mapping[str, Any]) -> str:
    rows = [
        (name, *(fraction(scores[column][k]) for column in COLUMN_TITLES), amount(scores["support"][k]))
        for k, name in enumerate(names)
    ]
    return columns([(title, *COLUMN_TITLES.values(), "support"), *rows])
