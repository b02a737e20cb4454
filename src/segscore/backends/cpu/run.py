"""Running a plan on the CPU, so that the accumulator changes only if every pixel could be counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from segscore.backends.cpu.diagnosis import diagnose
from segscore.backends.cpu.program import Program, program_for
from segscore.backends.cpu.table import LARGE_TABLE
from segscore.backends.plan import Plan
from segscore.backends.threads import LOCK, get_num_threads, share
from segscore.metrics import Array


class _Workspace:
    """One thread's memory, kept between updates because fresh pages cost more than counting an image."""

    def __init__(self, zeroed_bytes: int, scratch_bytes: int) -> None:
        self.zeroed_bytes, self.scratch_bytes = zeroed_bytes, scratch_bytes
        self._memory = np.zeros(zeroed_bytes + scratch_bytes + 128, np.uint8)
        self.scratch = -(-self._memory.ctypes.data // 64) * 64
        self.zeroed = -(-(self.scratch + scratch_bytes) // 64) * 64


_idle: list[_Workspace] = []


def _workspace(program: Program) -> _Workspace:
    try:
        space = _idle.pop()
    except IndexError:
        return _Workspace(program.zeroed_bytes, program.scratch_bytes)
    if space.zeroed_bytes < program.zeroed_bytes or space.scratch_bytes < program.scratch_bytes:
        return _Workspace(
            max(space.zeroed_bytes, program.zeroed_bytes), max(space.scratch_bytes, program.scratch_bytes)
        )
    return space


def run(plan: Plan, bases: Sequence[int], target: int, checked: bool) -> Array | None:
    """Count the inputs at `bases` into the flat table at `target`. Returns the samples' rows, if any."""
    program, rows, sample_rows = program_for(plan), None, 0
    if plan.samples:
        rows = np.zeros((plan.samples, plan.scheme.sample_width), program.row_dtype)
        sample_rows = rows.ctypes.data
    threads = program.threads if program.threads == 1 else min(program.threads, get_num_threads())
    if threads == 1:
        space = _workspace(program)
        spaces, strays = (
            [space],
            program.count(program.address, *bases, sample_rows, 0, space.zeroed, space.scratch),
        )
    else:
        spaces, strays = _in_parallel(program, bases, sample_rows, threads)
    if strays and checked:
        raise diagnose(plan, program, bases)  # The workspaces are no longer zero, so they are let go.
    with LOCK:
        if len(spaces) > 1 and plan.scheme.cells >= LARGE_TABLE:
            _hand_in_parallel(program, spaces, target)
        else:
            for space in spaces:
                program.hand_in(program.address, space.zeroed, space.scratch, target, 0, 1)
    _idle.extend(spaces)
    return rows


def _in_parallel(
    program: Program, bases: Sequence[int], sample_rows: int, threads: int
) -> tuple[list[_Workspace], Any]:
    cursor, spaces, strays = np.zeros(1, np.int64), [], []
    arguments = program.address, *bases, sample_rows, cursor.ctypes.data

    def work() -> None:
        space = _workspace(program)
        spaces.append(space)
        strays.append(program.count(*arguments, space.zeroed, space.scratch))

    share(work, threads)
    return spaces, any(strays)


def _hand_in_parallel(program: Program, spaces: list[_Workspace], target: int) -> None:
    """Adding to a large table waits on memory, so each thread takes a range of its cells."""
    parts = iter(range(len(spaces)))

    def work() -> None:
        for part in parts:
            for space in spaces:
                program.hand_in(program.address, space.zeroed, space.scratch, target, part, len(spaces))

    share(work, len(spaces))
