"""Scores as plain text for a terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from segscore.report import rows as tables
from segscore.report.text import (
    MISSED,
    Shown,
    amount,
    conventions,
    left_out,
    number,
    printable,
    sample_conventions,
    span,
    stated,
    titled,
)

WIDTH, _MOVED_CLASSES = 100, 10
# What a rise and a fall of a score are called, by which of its values are better.
_VERDICTS = {"higher": ("better", "worse"), "lower": ("worse", "better")}


def columns(rows: Sequence[Sequence[object]], header: bool = True) -> str:
    """Aligned columns: the first to the left and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if header:
        cells.insert(1, ["-" * width for width in widths])

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        return "  ".join([row[0] + gaps[0], *others]).rstrip()

    return "\n".join(map(line, cells))


def scores_text(summary: Mapping[str, Any], shown: Shown) -> str:
    """The pooled scores: the tables of classes and groups, the headlines and the conventions."""
    by_class = "\n\n".join(map(columns, tables.class_rows(summary, shown)))
    return "\n\n".join(
        [
            "\n".join([tables.POOLED, by_class, *tables.absent_classes(summary)]),
            *map(columns, tables.object_rows(summary)),
            columns(tables.headline_rows(summary, shown), header=False),
            "\n".join([conventions(summary, shown), *left_out(summary["coverage"])]),
        ]
    )


def matrix_text(names: Sequence[str], matrix: Any, missed: Any, kept: Sequence[int]) -> list[str]:
    """The matrix of the `kept` classes as one block, or as none if it is too wide.

    Digits are bare, for copying.
    """
    if 3 * len(kept) > WIDTH:
        return []
    extra = [MISSED] if missed.any() else []
    counts = [
        [*(row[k] for k in kept), missed[index].item()] for index in kept for row in [matrix[index].tolist()]
    ]
    rows = [[amount(count).replace(",", "") for count in row[: len(kept) + len(extra)]] for row in counts]
    own = [names[index] for index in kept]
    for top, left in ((own, own), (kept, [f"{index} {names[index]}" for index in kept])):
        body = [[name, *row] for name, row in zip(left, rows, strict=True)]
        text = columns([["truth \\ prediction", *top, *extra], *body])
        if max(map(cell_len, text.splitlines())) <= WIDTH:
            return [text]
    return []


def samples_text(samples: Mapping[str, Any], shown: Shown) -> str:
    """The per-case tables if any score is chosen, the worst samples, and the per-sample means."""
    cases = "\n\n".join(columns([row.cells for row in rows]) for rows in tables.case_tables(samples, shown))
    return "\n\n".join(
        [
            *([f"{tables.PER_CASE}\n{cases}"] if cases else []),
            *map(columns, tables.worst_rows(samples, shown)),
            columns(tables.sample_mean_rows(samples, shown), header=False),
            sample_conventions(samples),
        ]
    )


def comparison_text(result: Mapping[str, Any], title: str, class_title: str, better: str) -> str:
    """The difference, the verdict of the test, the classes that moved most and the conventions.

    The titles are those of the score and of its classes' score. `better` is the score's direction.
    """
    unit = result["unit"]

    def table(heading: str, rows: Sequence[Mapping[str, Any]]) -> str:
        cells = [
            (
                row["name"],
                number(row["a"], unit),
                number(row["b"], unit),
                number(row["difference"], unit, "+"),
                span(row["interval"], unit, "+"),
            )
            for row in rows
        ]
        return columns([(heading, "A", "B", "B - A", f"{100 * result['level']:g}% interval"), *cells])

    rise, fall = _VERDICTS.get(better, ("higher", "lower"))
    verdict = f"B is {rise if result['difference'] > 0 else fall} than A"
    if not result["significant"]:
        # Of the 2^n ways to swap n units, two always give the observed difference.
        hopeless = 0.5 ** ((result["clusters"] or result["samples"]) - 1) > 1 - result["level"]
        verdict = "There is too little data to tell" if hopeless else "The difference is within chance"
    units = f"{result['samples']:,} samples"
    if result["clusters"]:
        units += f" in {result['clusters']:,} clusters"
    moved = [row for row in result["classes"] if row["difference"]][:_MOVED_CLASSES]

    def both(values: Sequence[object]) -> str:
        return str(values[0]) if values[0] == values[1] else f"{values[0]} (A) and {values[1]} (B)"

    counted, (a, b) = result["classes_in_mean"], result["encodings"]
    noun = "class" if counted == [1, 1] else "classes"
    notes = [
        *([] if None in counted else [f"means over {both(counted)} {noun}"]),
        f"absent: {result['absent']}",
        *([f"preset: {a['preset']}"] if a["preset"] else []),
        f"truth: {a['truth']}",
        f"prediction: {both([a['pred'], b['pred']])}",
        *stated(result["measures"]),
    ]
    covered = [
        f"{run}: {line}"
        for run, each in zip("AB", result["coverage"], strict=True)
        for line in left_out(each)
    ]
    covered += [
        f"{run}: cases with no prediction: {each['pred_empty']:,}; with no truth: {each['truth_empty']:,}"
        for run, each in zip("AB", result["empty_cases"], strict=True)
        if each
    ]
    return "\n\n".join(
        [
            table("score", [{**result, "name": titled(title, unit)}]),
            f"{verdict}: p = {result['p_value']:.3g} in a paired permutation test on {units}.",
            *([table(f"{class_title} that moved most", moved)] if moved else []),
            "\n".join([printable("; ".join(notes)), *covered]),
        ]
    )
