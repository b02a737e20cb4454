"""Running a plan on the CPU, so that the accumulator changes only if every pixel could be counted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.cpu.counter import MET_STRAY, shared_commit_kernel
from segscore.backends.cpu.finding_strays import stray_error
from segscore.backends.cpu.private_table import LARGE_TABLE
from segscore.backends.cpu.program import Program, program_for
from segscore.backends.engine import Staged
from segscore.backends.inputs.plan import Plan
from segscore.backends.inputs.views import View
from segscore.support.commit import Step
from segscore.support.rounding import round_up
from segscore.support.threads import get_num_threads, run_on_pool, steps_on_pool


class _Workspace:
    """One thread's memory, kept between updates because fresh pages cost more than counting an image.

    `zeroed` and `scratch` are the addresses of the two areas that `Job` describes, each on a cache line.
    """

    def __init__(self, zeroed_bytes: int, scratch_bytes: int) -> None:
        self.zeroed_bytes, self.scratch_bytes = zeroed_bytes, scratch_bytes
        self._memory = np.zeros(zeroed_bytes + scratch_bytes + 128, np.uint8)
        self.scratch = round_up(self._memory.ctypes.data, 64)
        self.zeroed = round_up(self.scratch + scratch_bytes, 64)


_idle: list[_Workspace] = []


def _workspace(program: Program) -> _Workspace:
    """An idle workspace if it is large enough, and else a new one, which is no smaller than that."""
    zeroed_bytes, scratch_bytes = program.zeroed_bytes, program.scratch_bytes
    try:
        space = _idle.pop()
    except IndexError:
        return _Workspace(zeroed_bytes, scratch_bytes)
    if space.zeroed_bytes < zeroed_bytes or space.scratch_bytes < scratch_bytes:
        return _Workspace(max(space.zeroed_bytes, zeroed_bytes), max(space.scratch_bytes, scratch_bytes))
    return space


def stage(plan: Plan, views: Sequence[View], target: int) -> Staged:
    """Count the inputs in private. The steps of the result add them to the flat table at `target`."""
    program = program_for(plan)
    rows = np.zeros((plan.samples, plan.lookup.sample_width), program.row_dtype) if plan.samples else None
    truth, pred, weights = plan.addresses(views)
    sample_rows = 0 if rows is None else rows.ctypes.data
    threads = program.threads if program.threads == 1 else min(program.threads, get_num_threads())
    if threads == 1:
        job = program.job_address
        space = _workspace(program)
        spaces = [space]
        outcome = program.count(job, truth, pred, weights, sample_rows, 0, space.zeroed, space.scratch)
        steps: list[Step] = [partial(program.commit, job, space.zeroed, space.scratch, target)]
    else:
        spaces, outcome = _in_parallel(program, (truth, pred, weights, sample_rows), threads, (views, rows))
        steps = _commit_steps(plan, program, spaces, target)
    if outcome == MET_STRAY and plan.lookup.strays != "count":
        raise stray_error(plan, views)
    # Workspaces are zero again only after a commit. Without one they are let go.
    steps.append(partial(_idle.extend, spaces))
    return Staged(steps, rows, 0 if outcome == MET_STRAY else outcome, program)


def _in_parallel(
    program: Program, addresses: Sequence[int], threads: int, owners: object
) -> tuple[list[_Workspace], int]:
    """Count on the pool. Returns the threads' workspaces, and what one thread would have returned.

    `owners` hold the memory at the addresses.
    """
    cursor = np.array([0, threads], np.int64)
    spaces, outcomes = [], []

    def work(_owners: object) -> None:
        space = _workspace(program)
        spaces.append(space)
        memory = cursor.ctypes.data, space.zeroed, space.scratch
        outcomes.append(program.count(program.job_address, *addresses, *memory))

    run_on_pool(partial(work, owners), threads)
    return spaces, MET_STRAY if MET_STRAY in outcomes else sum(outcomes)


def _commit_steps(plan: Plan, program: Program, spaces: list[_Workspace], target: int) -> list[Step]:
    """The steps that add several threads' private tables to the table at `target`.

    Adding to a large table waits on memory, so there each thread takes a range of its cells.
    """
    if len(spaces) == 1 or plan.lookup.cells < LARGE_TABLE:
        return [partial(program.commit, program.job_address, s.zeroed, s.scratch, target) for s in spaces]
    state = np.array([0, 0, *(address for s in spaces for address in (s.zeroed, s.scratch))], np.int64)
    kernel = shared_commit_kernel(plan.fractional)
    work: Any = partial(kernel, program.job_address, state.ctypes.data, len(spaces), target)
    work.state = state  # A worker that comes late still reads it.
    return steps_on_pool(work, len(spaces))
