"""Running a plan on the CPU, so that the accumulator changes only if every pixel could be counted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.cpu.counter import shared_pourer
from segscore.backends.cpu.finding_strays import diagnose
from segscore.backends.cpu.private_table import LARGE_TABLE
from segscore.backends.cpu.program import Program, program_for
from segscore.backends.engine import Staged
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import View
from segscore.support.commit import Step
from segscore.support.threads import get_num_threads, run_on_pool, steps_on_pool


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


def stage(plan: Plan, views: Sequence[View], target: int) -> Staged:
    """Count the inputs in private. The steps of the result add them to the flat table at `target`."""
    program, rows, sample_rows = program_for(plan), None, 0
    bases = plan.addresses(views)
    if plan.samples:
        rows = np.zeros((plan.samples, plan.lookup.sample_width), program.row_dtype)
        sample_rows = rows.ctypes.data
    threads = program.threads if program.threads == 1 else min(program.threads, get_num_threads())
    if threads == 1:
        space = _workspace(program)
        spaces = [space]
        outcome = program.count(program.address, *bases, sample_rows, 0, space.zeroed, space.scratch)
        steps: list[Step] = [partial(program.hand_in, program.address, space.zeroed, space.scratch, target)]
    else:
        spaces, outcome = _in_parallel(program, (*bases, sample_rows), threads, (views, rows))
        steps = _hand_in_steps(plan, program, spaces, target)
    if outcome < 0 and plan.lookup.strays != "count":
        raise diagnose(plan, views)
    # Workspaces are zero again only after a commit. Without one they are let go.
    steps.append(partial(_idle.extend, spaces))
    return Staged(steps, rows, max(outcome, 0), program)


def _in_parallel(
    program: Program, addresses: Sequence[int], threads: int, owners: object
) -> tuple[list[_Workspace], int]:
    """The threads' workspaces, and what one thread would have returned. `owners` hold the addresses."""
    cursor, spaces, outcomes = np.zeros(1, np.int64), [], []

    def work(_owners: object) -> None:
        space = _workspace(program)
        spaces.append(space)
        memory = cursor.ctypes.data, space.zeroed, space.scratch
        outcomes.append(program.count(program.address, *addresses, *memory))

    run_on_pool(partial(work, owners), threads)
    return spaces, -1 if -1 in outcomes else sum(outcomes)


def _hand_in_steps(plan: Plan, program: Program, spaces: list[_Workspace], target: int) -> list[Step]:
    """Adding to a large table waits on memory, so there each thread takes a range of its cells."""
    if len(spaces) == 1 or plan.lookup.cells < LARGE_TABLE:
        return [partial(program.hand_in, program.address, s.zeroed, s.scratch, target) for s in spaces]
    state = np.array([0, 0, *(address for s in spaces for address in (s.zeroed, s.scratch))], np.int64)
    work: Any = partial(
        shared_pourer(plan.fractional), program.address, state.ctypes.data, len(spaces), target
    )
    work.state = state  # A worker that comes late still reads it.
    return steps_on_pool(work, len(spaces))
