"""Changing several things together or not at all, even under Ctrl-C.

Python runs a signal handler only between two bytecodes. So a change is first prepared as *steps*, which are
calls that run no bytecode and allocate nothing large, and `commit` then makes all the calls from C.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

# A `partial` of a compiled kernel or of a built-in function. A function written in Python is no step.
Step: TypeAlias = Callable[[], object]


def commit(steps: Iterable[Step]) -> None:
    """Run the steps, with no signal handler in between.

    Hold `LOCK` from before they are prepared, so that readers see all or none.
    """
    deque(map(operator.call, steps), maxlen=0)  # Drains the map from C.


def assign(owner: object, name: str, value: object) -> Step:
    """The step `owner.name = value`."""
    return partial(setattr, owner, name, value)


def increase(array: Any, amounts: Any) -> Step:
    """The step `array += amounts`."""
    return partial(operator.iadd, array, amounts)


def clear(array: Any) -> Step:
    """The step `array[...] = 0`."""
    return partial(operator.setitem, array, ..., 0)
