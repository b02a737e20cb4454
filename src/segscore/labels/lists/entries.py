"""What all label lists share: their entries, which of those are void, and the scheme that they make."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from segscore.labels.arguments import Color, as_color
from segscore.labels.scheme import WHITES

# These names say that pixels are not to be scored.
_VOID = {"void", "ignore", "ignored", "ignorelabel", "ignoreindex", "nodata"}
# These are as often the background, and dropping that would hide false positives.
_PERHAPS_VOID = {"unlabeled", "unlabelled", "unknown", "unclassified", "undefined"}
_BLACK = (0, 0, 0)

_HEX = re.compile(r"(?:#|0x)?([0-9a-f]{6})", re.IGNORECASE)
_TRIPLE = re.compile(r"(?:rgb)?[(\[]?\s*(\d+)[\s,;]+(\d+)[\s,;]+(\d+)\s*[)\]]?", re.IGNORECASE)


class Entry(NamedTuple):
    """One line of a list."""

    id: int  # As the masks store it.
    name: str
    color: Color | None = None


class LabelList(NamedTuple):
    """What a reader gives."""

    scheme: dict[str, Any]  # As a TOML file would hold it.
    ignore: Sequence[int] = ()  # The raw ids of classes that keep their index, but whose truth is dropped.


def scheme_of(entries: Sequence[Entry], void: Sequence[Entry] = (), **more: Any) -> dict[str, Any]:
    """The TOML tables for these entries, in the order of their ids. `more` are further keys of the scheme."""
    classes: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda each: each.id):
        if entry not in void:
            classes.setdefault(entry.name, []).append(entry)
    if len(classes) < 2:
        only = f"only the class {next(iter(classes))!r}" if classes else "no class"
        raise ValueError(f"it lists {only}; list every class, and the background too")
    tables = [{"name": name, **_ids_and_colors(own)} for name, own in classes.items()]
    return {"classes": tables, "void": _ids_and_colors(void), **more}


def _ids_and_colors(entries: Sequence[Entry]) -> dict[str, Any]:
    return {"ids": [each.id for each in entries], "colors": [each.color for each in entries if each.color]}


def checked_scheme(entries: Sequence[Entry], **more: Any) -> dict[str, Any]:
    """The scheme for the lines of a text file, which says only by their names which of them are void."""
    void = void_entries(entries)
    by_name: dict[str, Entry] = {}
    by_color: dict[Color, Entry] = {}
    for entry in entries:
        if entry not in void and by_name.setdefault(entry.name, entry).id != entry.id:
            raise ValueError(
                f"{entry.name!r} is listed twice, which could be one class or two; "
                "give two classes two names, and one class one id"
            )
        other = by_color.setdefault(entry.color, entry) if entry.color else entry
        if other.id != entry.id and not (entry in void and other in void):
            raise ValueError(
                f"{other.name!r} and {entry.name!r} have the same colour {entry.color}; "
                "if the masks hold ids, leave the colours out"
            )
    return scheme_of(entries, void, **more)


def void_entries(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that stand for no class."""
    ids, names = {each.id for each in entries}, {plain(each.name) for each in entries}
    void = []
    for entry in entries:
        name = plain(entry.name)
        is_set_apart = entry.id < 0 or (entry.id in WHITES and entry.id - 1 not in ids)
        # In scans of materials a void is a pore, and so the very thing that is looked for.
        may_be_pore = len(names) == 2 or ("background" in names and entry.color != _BLACK)
        if name == "void" and may_be_pore and not is_set_apart:
            raise ValueError(
                f"{entry.name!r} could be a class, or mark pixels that are not scored; "
                "rename it to 'voids' if it is a class, and to 'ignore' if not"
            )
        if name in _VOID or (name in _PERHAPS_VOID and is_set_apart):
            void.append(entry)
    return void


def numbered_entries(what: str, names: Any) -> list[Entry]:
    """The entries of a JSON object from ids to names. Each id is a class, even if it shares its name."""
    if not isinstance(names, dict) or not all(isinstance(name, str | None) for name in names.values()):
        raise ValueError(f'{what} must lead from ids to names, as in {{"0": "background", "1": "road"}}')
    return [Entry(as_id(key), (name or "").strip() or key.strip()) for key, name in names.items()]


def named_apart(entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with its id after each name that repeats."""
    times = Counter(each.name for each in entries)
    return [
        each._replace(name=f"{each.name} ({each.id})") if times[each.name] > 1 else each for each in entries
    ]


def plain(words: str) -> str:
    """A name or a heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", words.casefold())


def is_whole(given: Any) -> bool:
    """Whether a cell or a JSON value is a whole number. pandas writes 1.0 for 1 in a column with gaps."""
    return bool(re.fullmatch(r"[+-]?\d+(\.0{1,2})?", str(given).strip()))


def as_id(given: Any) -> int:
    if not is_whole(given):
        raise ValueError(f"an id must be a whole number, not {given!r}")
    return int(str(given).partition(".")[0])


def is_color(text: str) -> bool:
    """Whether a text can only be a colour. Without its #, a hex colour could be a number or a word."""
    return bool(_TRIPLE.fullmatch(text) or (_HEX.fullmatch(text) and len(text) > 6))


def parse_color(*cells: str) -> Color | None:
    """The colour in one cell, or in one for each channel. None if they are empty."""
    if not any(cells):
        return None
    if len(cells) == 3 and all(map(is_whole, cells)):
        return as_color([as_id(cell) for cell in cells])
    text = ",".join(cells)
    if found := _HEX.fullmatch(text):
        return as_color(list(bytes.fromhex(found[1])))
    if found := _TRIPLE.fullmatch(text):
        return as_color([int(part) for part in found.groups()])
    raise ValueError(f"a colour is three whole numbers from 0 to 255, or hex as in #804080, not {text!r}")
