"""CSV tables of names with ids or colours, as datasets ship them and as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from typing import NamedTuple

from segscore.labels.lists.columns import Columns, find_columns, is_heading, is_value
from segscore.labels.lists.entries import (
    Entry,
    LabelList,
    as_id,
    checked_scheme,
    parse_color,
    plain,
)
from segscore.support.errors import in_context

# Where several split as many lines, the first is taken, since names and colours may hold commas.
_DELIMITERS = "\t;,"
# Roboflow's export has this header, and NAME_mask.png beside each photograph.
_ROBOFLOW = ["pixelvalue", "class"]
_ROBOFLOW_FILES = {"truth_suffix": "_mask", "pred_suffix": "_mask"}


class _Row(NamedTuple):
    line: int
    cells: list[str]  # Without the empty ones at its end.

    @property
    def is_comment(self) -> bool:
        """A # may also start a colour, or a spreadsheet's error, and such a row must not be lost."""
        return bool(re.match(r"#+(\s|$)" if len(self.cells) > 1 else "#", self.cells[0]))


def read(text: str) -> LabelList:
    """Without a column of ids, a class's id is its place in the list, from 0."""
    splits = [_rows(text, delimiter) for delimiter in _DELIMITERS]
    header, rows = _header_and_body(max(splits, key=lambda each: sum(len(row.cells) > 1 for row in each)))
    width = len(header or rows[0].cells)
    for row in rows:
        if len(row.cells) > width or (len(row.cells) < width and not header):
            raise ValueError(
                f"line {row.line} has {len(row.cells)} cells, but the first row has {width}; "
                "give each row the same columns, and put quotes around a cell that holds a comma"
            )
    cells = [row.cells + [""] * (width - len(row.cells)) for row in rows]
    columns = find_columns(header, list(zip(*cells, strict=True)))
    entries: list[Entry] = []
    for row, own in zip(rows, cells, strict=True):
        try:
            entries.append(_entry(own, columns, len(entries)))
        except ValueError as error:
            raise in_context(f"line {row.line}: ", error) from None
    files = _ROBOFLOW_FILES if list(map(plain, header)) == _ROBOFLOW else {}
    return LabelList(checked_scheme(entries, files=files))


def _rows(text: str, delimiter: str) -> list[_Row]:
    """The rows that are not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for given in reader:
            cells = [cell.strip() for cell in given]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(_Row(reader.line_num, cells))
    except csv.Error as error:
        raise ValueError(f"it is no table: {error}") from None
    return rows


def _header_and_body(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The headings, if any, and the rows of the classes. What is above known headings is a title."""
    header: list[str] = []
    for place, row in enumerate(rows):
        if len(row.cells) > 1 and any(map(is_value, row.cells)) and not row.is_comment:
            break
        if sum(map(is_heading, row.cells)) > 1:
            header, rows = row.cells, rows[place + 1 :]
            break
    rows = [row for row in rows if not row.is_comment]
    # Headings in other words have no digits, whereas even a mistyped id or colour has some.
    first = rows[0].cells if rows and not header else []
    if len(first) > 1 and not any(is_value(cell) or re.search(r"\d", cell) for cell in first):
        header, rows = first, rows[1:]
    if not header:  # People line up their columns with several tabs.
        rows = [_Row(row.line, list(filter(None, row.cells))) for row in rows]
    if not rows:
        raise ValueError("it lists no class")
    if all(len(row.cells) == 1 for row in rows):
        raise ValueError(
            "it is no TOML scheme, JSON or CVAT labelmap, and as a table it has one column; "
            "a table has a name and an id or a colour in each row, with commas, semicolons or tabs between"
        )
    return header, rows


def _entry(cells: list[str], columns: Columns, place: int) -> Entry:
    name = cells[columns.name]
    color = parse_color(*(cells[column] for column in columns.color))
    if not name:
        raise ValueError("the name is missing")
    if name.startswith("#"):
        raise ValueError(f"{name!r} could be a name or a comment; remove the #, or put a space after it")
    if "\n" in name:
        raise ValueError(f"the name {name!r} runs over several lines; close its quotes")
    if columns.id is None and color is None:
        raise ValueError(f"{name!r} has no colour")
    return Entry(place if columns.id is None else as_id(cells[columns.id]), name, color)
