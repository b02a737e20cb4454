"""Which columns of a table hold the names, the ids and the colours."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from segscore.labels.lists.entries import as_id, is_color, is_whole, plain
from segscore.support.errors import abridge

# Headings, as `plain` spells them. One such as "class" may head the names or the ids, which its cells tell.
_NOUN = "(class|label|category)"
_NAME = re.compile(rf"{_NOUN}?names?")
_NAME_OR_ID = re.compile(rf"{_NOUN}|classes|labels")
_ID = re.compile(rf"({_NOUN}|pixel|mask|train|gr[ae]y)?(ids?|idx|index|value|code|number)")
_COLOR = re.compile(rf"{_NOUN}?(colou?r|rgb|hex)+(code|value)?s?")
_CHANNELS = [re.compile(rf"(colou?r|rgb)?({name[0]}|{name})") for name in ("red", "green", "blue")]


class Columns(NamedTuple):
    """Places in a row."""

    name: int
    id: int | None
    color: Sequence[int]  # No place, one, or those of red, green and blue.


def is_heading(cell: str) -> bool:
    return any(each.fullmatch(plain(cell)) for each in (_NAME, _NAME_OR_ID, _ID, _COLOR, *_CHANNELS))


def is_value(cell: str) -> bool:
    """Whether a cell is an id, a colour or a channel of one."""
    return is_whole(cell) or is_color(cell)


def find_columns(header: Sequence[str], columns: Sequence[Sequence[str]]) -> Columns:
    """The columns by their headings, or by their cells if no heading names the ids or the colours."""

    def headed(pattern: re.Pattern[str]) -> list[int]:
        return [place for place, heading in enumerate(header) if pattern.fullmatch(plain(heading))]

    numbers, colors = _mostly(is_whole, columns), _mostly(is_color, columns)
    color = [place for channel in _CHANNELS for place in headed(channel)[:1]]
    if len(color) != 3:
        # Of several such columns, one may say the colours in words.
        color = ([place for place in headed(_COLOR) if place in colors] or headed(_COLOR))[:1]
    ids = [*headed(_ID), *(place for place in headed(_NAME_OR_ID) if place in numbers)]
    ids = [place for place in ids if place in numbers] or ids
    words = [p for p, column in enumerate(columns) if any(column) and p not in (*numbers, *colors)]
    if not (ids or color):
        found = _by_cells(words, numbers, colors)
        if header:
            _check_unknown_headings(header, columns, found)
        return found
    if len({columns[place] for place in ids}) > 1:
        raise ValueError(
            f"the columns {abridge(header[place] for place in ids)} hold different ids; keep the one that "
            "the masks hold, or write a TOML scheme if the two sides differ"
        )
    for place in () if ids else set(numbers).difference(color):
        if _may_be_other_ids(columns[place]):
            raise _perhaps_ids(header, place)
    words = [place for place in words if place not in (*ids, *color)]
    names = headed(_NAME) or [place for place in headed(_NAME_OR_ID) if place in words]
    if not names and len(words) != 1:
        raise ValueError(f"none of the columns {abridge(header)} is known to hold the names; head it 'name'")
    return Columns((names or words)[0], ids[0] if ids else None, color or colors[:1])


def _perhaps_ids(header: Sequence[str], place: int) -> ValueError:
    return ValueError(
        f"column {place + 1}, {header[place]!r}, may hold the ids; head it 'id' if so, or else remove it"
    )


def _check_unknown_headings(header: Sequence[str], columns: Sequence[Sequence[str]], found: Columns) -> None:
    """Refuse numbers that may be anything, such as counts of pixels, whose heading says neither.

    A header in another language says nothing, so there ids are those that rise, and come before the names.
    """
    is_english = is_heading(header[found.name])
    if is_english and len(found.color) == 3:
        headings = abridge(header[place] for place in found.color)
        raise ValueError(
            f"the columns {headings} may hold a colour; head them 'r,g,b' if so, or else remove them"
        )
    if found.id is not None:
        values = [as_id(cell) for cell in columns[found.id] if is_whole(cell)]
        look_like_ids = not is_english and found.id < found.name and values == sorted(values)
        if values != list(range(len(values))) and not look_like_ids:
            raise _perhaps_ids(header, found.id)


def _by_cells(words: list[int], numbers: list[int], colors: list[int]) -> Columns:
    """The names part the numbers. Before or after them, one is an id, and three are a colour."""
    if len(words) == 1:
        ends = [p for p in numbers if p < words[0]], [p for p in numbers if p > words[0]]
        ids = [end[0] for end in ends if len(end) == 1]
        color = [end for end in ends if len(end) == 3] + [[place] for place in colors]
        if all(len(end) in (0, 1, 3) for end in ends) and max(len(ids), len(color)) == 1:
            return Columns(words[0], ids[0] if ids else None, color[0] if color else [])
    raise ValueError("it is not clear what its columns hold; head them 'name', and 'id', 'color' or 'r,g,b'")


def _mostly(is_of_kind: Callable[[str], bool], columns: Sequence[Sequence[str]]) -> list[int]:
    """The columns of one kind. A few other cells are mistakes, which their lines will be blamed for."""
    return [p for p, cells in enumerate(columns) if 2 * sum(map(is_of_kind, cells)) > sum(map(bool, cells))]


def _may_be_other_ids(cells: Sequence[str]) -> bool:
    """Whether numbers could be ids that differ from the rows' places, which pandas writes unasked."""
    values = [as_id(cell) for cell in cells if is_whole(cell)]
    return len(set(values)) == len(values) and values != list(range(len(cells)))
