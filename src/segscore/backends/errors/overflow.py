"""Refusing whole weights whose sum does not fit the int64 counts.

A few large weights can wrap a cell round to any value, so the kernels also add those up apart, in units that
cannot wrap. Small ones take billions of pixels to get there, and pass through the negative numbers first.
"""

from __future__ import annotations

from segscore.support.arrays import AnyArray, namespace
from segscore.support.errors import Code, InputError, Remedy

LARGE_WEIGHT = 2**31  # count.cu has it too.


def whole_total(table: AnyArray) -> float:
    """The sum of some int64 counts, or infinity if one has wrapped."""
    xp = namespace(table)
    return float("inf") if xp.any(table < 0) else float(xp.sum(table, dtype=xp.float64))


def check_total(total: float) -> None:
    """Raise if counts with this sum could not be held."""
    if total >= 2**63:
        raise InputError(
            "the whole weights add up to 2^63 or more, which overflows the counts",
            [Remedy("to count in floating point", {"weights": Code("{} * 1.0")})],
        )
