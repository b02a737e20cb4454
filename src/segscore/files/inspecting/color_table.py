"""A table of colours for the user to name, where no preset or label list knows them."""

from __future__ import annotations

from typing import Any

from segscore.backends.errors.readings import likely_void
from segscore.files.inspecting.reading.census import Census
from segscore.files.inspecting.reading.tally import color_number
from segscore.files.inspecting.renumbering import stored_overlaps

_MOST_COLORS = 40
UNKNOWN_ID = "?"


def color_table(census: Census) -> list[str]:
    """The lines of a CSV file, or none if there are no colours or too many.

    Against a side that holds ids, each colour has the id that lies on it, since no order would be right.
    """
    colored = [side for side, found in census.sides.items() if found.colors]
    colors = sorted({color for side in colored for color in census.sides[side].colors})
    if not 0 < len(colors) <= _MOST_COLORS or not all(census.sides[side].is_complete for side in colored):
        return []
    cells = {color: ",".join(map(str, color)) for color in colors}
    values = [value for side, found in census.sides.items() if side not in colored for value in found.numbers]
    if not values:
        return ["name,r,g,b", *(f"class {k},{cells[color]}" for k, color in enumerate(colors))]
    if len(values) > 2 * _MOST_COLORS or not all(isinstance(value, int) for value in values):
        return []
    partners = stored_overlaps(census).partners
    id_of = partners if colored == ["truth"] else {color: value for value, color in partners.items()}
    ids: dict[Any, Any] = {color: id_of.get(color_number(*color), UNKNOWN_ID) for color in colors}
    void = likely_void(values) if len(values) > 2 else []
    # An id that no colour is known to have needs a row too, unless it is still to be filled in.
    spare = [
        value
        for value in values
        if value not in ids.values() and (value in void or UNKNOWN_ID not in ids.values())
    ]
    rows = [*((ids[color], cells[color]) for color in colors), *((value, ",,") for value in spare)]
    rows.sort(key=lambda row: (row[0] == UNKNOWN_ID, row[0]))
    names = ("ignore" if value in void else f"class {k}" for k, (value, _) in enumerate(rows))
    return [
        "id,name,r,g,b",
        *(f"{value},{name},{rgb}" for name, (value, rgb) in zip(names, rows, strict=True)),
    ]
