"""Per-sample scores as CSV."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Also after a semicolon, where spreadsheets in many countries begin a new cell.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?= *[-=+@\t\r\n])")


def csv_chunks(
    names: Sequence[str], ids: Sequence[str | int], blocks: Iterator[Mapping[str, NDArray[Any]]]
) -> Iterator[bytes]:
    """One row per sample and class. Each block holds the columns of some samples, as samples by classes."""
    keys = product(map(inert, ids), map(inert, names))
    for number, block in enumerate(blocks):
        text = io.StringIO()
        writer = csv.writer(text)
        if number == 0:
            writer.writerow(["sample", "class", *block])
        cells = list(map(_cells, block.values()))
        writer.writerows(key + row for row, key in zip(zip(*cells, strict=True), keys, strict=False))
        yield text.getvalue().encode(errors="backslashreplace")


def _cells(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "U":
        return list(map(cache(inert), column.ravel().tolist()))
    cells: list[Any] = np.where(column == column, column, np.array(None)).ravel().tolist()
    return cells


def inert(cell: str | int) -> str | int:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return cell if isinstance(cell, int) else _FORMULA_START.sub("'", cell)
