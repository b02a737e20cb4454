"""Checking the arguments of `Labels`: names, whole numbers and colours, one or several."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from segscore.support.errors import abridge

MAX_CLASSES = 4096

Color: TypeAlias = tuple[int, int, int]


def names_in_order(names: Any) -> tuple[str, ...]:
    if isinstance(names, str | bytes | Mapping | set | frozenset):
        raise TypeError(f"classes must be a number or a list of names in class order, not {names!r}")
    return tuple(names)


def class_names(given: int | Iterable[str]) -> tuple[str, ...]:
    names = names_in_order(given) if is_collection(given) else None
    count = as_int64("the number of classes", given) if names is None else len(names)
    if not 1 <= count <= MAX_CLASSES:
        raise ValueError(f"the number of classes must be from 1 to {MAX_CLASSES:,}, not {count:,}")
    if names is None:
        return tuple(map(str, range(count)))
    if others := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"class names must be strings, not {abridge(others)}; use a map for sparse codes")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"class names must differ, but these repeat: {abridge(repeated)}")
    return tuple(map(str, names))


def ignored_values(given: int | Iterable[int] | None) -> tuple[int, ...]:
    values = () if given is None else one_or_many(given)
    return tuple(sorted({whole_number("an ignored value", value) for value in values}))


def one_or_many(given: Any) -> Iterable[Any]:
    many: Iterable[Any] = given if is_collection(given) and not isinstance(given, str) else (given,)
    return many


def is_collection(given: Any) -> bool:
    return isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0


def whole_number(what: str, value: Any) -> int:
    """An integer that is no bool, since a mask over the classes or `ignore=False` would pass for 0 and 1."""
    if isinstance(value, bool) or "bool" in str(getattr(value, "dtype", "")):
        raise TypeError(f"{what} must be a whole number, not the bool {value!r}")
    return as_int64(what, value)


def as_int64(what: str, value: Any) -> int:
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be a whole number, not {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{what} must fit a signed 64-bit integer, and {value!r} does not")
    return number


def as_color(given: Any) -> Color:
    parts = [] if isinstance(given, str) else [as_int64("a colour component", c) for c in one_or_many(given)]
    if len(parts) != 3 or not all(0 <= part <= 255 for part in parts):
        raise ValueError(f"a colour is three numbers from 0 to 255, not {given!r}")
    return parts[0], parts[1], parts[2]
