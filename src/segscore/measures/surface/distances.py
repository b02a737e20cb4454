"""The sums of the distances between each region's two surfaces. Importing this module loads Numba."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Sample
from segscore.measures.regions import members_of
from segscore.measures.runs import Runs, runs_of
from segscore.measures.surface.areas import corner_areas
from segscore.measures.surface.geometry import Geometry
from segscore.measures.surface.kernel import CONVENTIONS, SUMS, Job, surface_kernel
from segscore.measures.surface.room import new_room
from segscore.storage.columns import Region
from segscore.support.threads import get_num_threads, run_on_pool

# A thread is worth waking for this many runs, and first makes room for this many elements per run. A region
# that has more is measured again (bench/test_measures.py).
_RUNS_PER_THREAD, _ELEMENTS_PER_RUN = 2000, 12


# Each of `SUMS` as regions by directions, and which regions are in the truth and in the prediction.
Found: TypeAlias = tuple[dict[str, NDArray[np.float64]], NDArray[np.bool_], NDArray[np.bool_]]


def surface_sums(
    sample: Sample,
    geometry: Geometry,
    regions: Sequence[Region],
    tolerances: Sequence[float],
    convention: str,
    percentile: float = 95,
) -> Found:
    """The sums of the distances for some regions of a sample."""
    if not (math.prod(geometry.shape) and regions):
        nowhere = np.zeros(len(regions), bool)
        return dict.fromkeys(SUMS, np.zeros((len(regions), 2))), nowhere, nowhere
    members, member_starts = members_of(tuple(regions))
    truth, pred = runs_of(sample, geometry.shape, members)
    return sums_of_runs(
        truth, pred, members, member_starts, geometry, np.array(tolerances), convention, percentile
    )


def sums_of_runs(
    truth: Runs,
    pred: Runs,
    members: NDArray[np.int64],
    member_starts: NDArray[np.int64],
    geometry: Geometry,
    tolerances: NDArray[np.float64],
    convention: str,
    percentile: float = 95,
) -> Found:
    """`surface_sums` from the runs of both sides.

    Region k has the classes `members[member_starts[k] : member_starts[k + 1]]`, and at least one.
    """
    sums, needs = np.zeros((len(tolerances), 2, len(SUMS))), np.zeros(len(tolerances), np.int64)
    by_name = {name: sums[..., k] for k, name in enumerate(SUMS)}
    true_runs, pred_runs = (
        np.add.reduceat(np.diff(side.starts)[members], member_starts[:-1]) for side in (truth, pred)
    )
    areas = corner_areas(geometry.steps) if convention == "deepmind" else np.ones(256)
    settings = tolerances, np.array([percentile / 100]), np.array(geometry.steps), areas
    arrays = *truth, *pred, members, member_starts, *settings, sums, needs
    job = np.array(Job(CONVENTIONS.index(convention), *(each.ctypes.data for each in arrays)))

    # The largest regions go first, so that the threads end together.
    runs = np.where(np.minimum(true_runs, pred_runs) > 0, np.maximum(true_runs, pred_runs), 0)
    queue, elements = np.argsort(-runs)[: np.count_nonzero(runs)], _ELEMENTS_PER_RUN * int(runs.max()) + 4096
    while queue.size:
        threads = min(len(queue), get_num_threads(), 1 + int(runs.sum()) // _RUNS_PER_THREAD)
        _measure(job, arrays, queue, threads, geometry, elements, len(members))
        queue, elements = np.flatnonzero(needs), int(needs.max())
        needs[:] = 0
    return by_name, true_runs > 0, pred_runs > 0


def _measure(
    job: NDArray[Any],
    arrays: object,
    queue: NDArray[Any],
    threads: int,
    geometry: Geometry,
    elements: int,
    members: int,
) -> None:
    """Run the kernel on each region of the queue. The job points at the `arrays`."""
    taken, kernel = np.zeros(1, np.int64), surface_kernel()

    def work(_: object = arrays) -> None:  # A thread keeps them alive, even if its caller is interrupted.
        room, _memory = new_room(geometry, elements, members)
        kernel(job.ctypes.data, room.ctypes.data, queue.ctypes.data, len(queue), taken.ctypes.data)

    run_on_pool(work, threads)
