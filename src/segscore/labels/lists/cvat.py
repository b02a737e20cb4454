"""The labelmap.txt of CVAT's "Segmentation mask" export, whose lines are `name:r,g,b:parts:actions`."""

from __future__ import annotations

import re

from segscore.labels.lists.entries import Entry, LabelList, checked_scheme, parse_color
from segscore.support.errors import in_context

# A name and a colour, or a name with no colour and all three colons.
_LINE = re.compile(r"[^:]+:(\s*\d+\s*,[\d\s,]*(:.*)?|\s*:[^:]*:[^:]*)")
_FILES = {"truth_folder": "SegmentationClass", "skip_folders": ["SegmentationObject", "JPEGImages"]}


def is_labelmap(text: str) -> bool:
    return any(_LINE.fullmatch(line) for _, line in _lines(text))


def read(text: str) -> LabelList:
    """A label's id is its place in the list, from 0. Parts and actions are not in the masks."""
    entries: list[Entry] = []
    for number, line in _lines(text):
        name, *fields = (field.strip() for field in line.split(":"))
        try:
            if not name or not 1 <= len(fields) <= 3:
                raise ValueError(f"a label is written as name:r,g,b:parts:actions, not {line!r}")
            entries.append(Entry(len(entries), name, parse_color(fields[0])))
        except ValueError as error:
            raise in_context(f"line {number}: ", error) from None
    return LabelList(checked_scheme(entries, files=_FILES))


def _lines(text: str) -> list[tuple[int, str]]:
    """The lines that are neither empty nor comments, with their numbers."""
    lines = enumerate((line.strip() for line in text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]
