"""Counting on this machine's cores, and stopping at the first error or at Ctrl-C.

Reading a pair holds the GIL for a fixed time, and frees it for a time that grows with the files. So threads
suit large files. On small ones they only queue for the GIL, and processes are quicker if the run is long
enough to repay starting them. A run of many samples times a few to tell which it has.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from segscore.files.aligning.windows import Task
from segscore.files.formats.known_formats import FORMATS
from segscore.files.options import FileOptions
from segscore.files.running.counting import Counted, Portion, count_portions
from segscore.files.running.forking import can_fork
from segscore.files.running.processes import in_processes
from segscore.files.running.progress import Progress

# Counts all the portions that it is given, here or in a process. One that never started gives None.
Worker: TypeAlias = Callable[[Iterable[Portion]], Counted | None]
# What a worker does with its portions: `count_portions`, or the census of `inspect`. It must be picklable.
Count: TypeAlias = Callable[[FileOptions, Iterable[Portion]], Any]

_TICK_SECONDS = 0.1  # Between updates of the progress bar.
_GRACE_SECONDS = 0.4  # After Ctrl-C, for threads to finish the file in hand.

# These come from the folders of small files in bench/test_files.py, and from its large raster.
# With fewer samples, timing some on one thread would cost more than it could save, unless they are small.
_MANY_SAMPLES, _MANY_SMALL_SAMPLES, _SMALL_BYTES = 256, 16, 1 << 16
_GIL_SECONDS = 90e-6  # How long a pair holds the GIL.
_GIL_SECONDS_TIFF = 800e-6  # The same for TIFFs, with the waits for it after their many system calls.
_PROCESS_SECONDS, _FORK_SECONDS = 0.3, 0.02  # How much work repays starting a process, and forking one.
_PORTION_SECONDS = 0.01  # How much repays a round trip to it. Timing stops after as much.
_THREADS_PER_RASTER = 10  # Each holds about 20 MB of windows, and a pair is to stay under 500 MB.
_THREADS_PER_WARP = 4  # The same where they resample, and each holds several times as much.


def count_locally(
    options: FileOptions,
    tasks: Sequence[Task],
    cores: int,
    progress: Progress,
    count: Count = count_portions,
    gil_factor: int = 1,
) -> list[Any]:
    """The counts of each worker, which together cover every task once. At most `cores` work at a time.

    `count` holds the GIL `gil_factor` times as long as `count_portions` does.
    """
    work: Worker = partial(count, options)
    samples = tasks[-1].sample + len(tasks[-1].following) + 1
    cores = min(
        cores, samples * (_THREADS_PER_WARP if options.resamples else _THREADS_PER_RASTER), len(tasks)
    )
    if not _is_worth_timing(tasks, min(samples, len(tasks))):
        return _run([work] * cores, [[task] for task in tasks], progress, len(tasks))

    timed: dict[int, float] = {}
    first = count(options, _some_timed(tasks, timed))
    rest = [task for number, task in enumerate(tasks) if number not in timed]
    warm = sorted(timed[number] for number in timed if number)  # The first also loaded the kernels.
    seconds = warm[(len(warm) - 1) // 2]  # The median task's.
    is_tiff = rest[0].pair.truth.lower().endswith(FORMATS["TIFF"].extensions)
    gil_seconds = _GIL_SECONDS_TIFF if is_tiff else gil_factor * _GIL_SECONDS
    threads = min(cores, max(1, int(seconds / gil_seconds / (1 + len(rest[0].following)))))
    processes = min(cores, int(len(rest) * seconds / (_FORK_SECONDS if can_fork() else _PROCESS_SECONDS)))
    size = max(1, int(_PORTION_SECONDS / seconds))
    portions = [rest[start : start + size] for start in range(0, len(rest), size)]
    # A fork costs little more than a thread, and never waits for the GIL.
    wants_processes = processes > threads or (can_fork() and processes == threads > 1)
    with in_processes(work, processes) if wants_processes else nullcontext([work] * threads) as workers:
        return [first, *_run(workers, portions, progress, len(tasks))]


def _is_worth_timing(tasks: Sequence[Task], samples: int) -> bool:
    if samples >= _MANY_SAMPLES or samples < _MANY_SMALL_SAMPLES:
        return samples >= _MANY_SAMPLES
    with suppress(OSError):  # Reading will name the fault.
        return all(Path(path).stat().st_size <= _SMALL_BYTES for path in tasks[0].pair.paths)
    return False


def _some_timed(tasks: Sequence[Task], timed: dict[int, float]) -> Iterator[Portion]:
    """Up to eight tasks from all over the run. `timed` gets the seconds that each took, by its number."""
    for number in range(0, len(tasks), len(tasks) // 8 + 1):
        started = time.perf_counter()
        yield [tasks[number]]
        timed[number] = time.perf_counter() - started
        if sum(timed.values()) - timed[0] > _PORTION_SECONDS:
            return


def _run(
    workers: Sequence[Worker], portions: Sequence[Portion], progress: Progress, total: int
) -> list[Counted]:
    """Call each worker on a thread, with whichever portions it gets to first. They are the last of `total`.

    Of several errors the earliest portion's is raised, whichever thread met it.
    """
    waiting = enumerate(portions)  # Shared: each portion goes to the one thread that draws it.
    stopping = threading.Event()
    results: list[Counted] = []
    errors: dict[int, BaseException] = {}
    done = [0] * len(workers)  # Tasks, by worker.
    done_before = total - sum(map(len, portions))

    def serve(worker: int) -> None:
        number = -1

        def take() -> Iterator[Portion]:
            nonlocal number
            while not stopping.is_set() and (taken := next(waiting, None)):
                number, portion = taken
                yield portion
                done[worker] += len(portion)

        try:
            if result := workers[worker](take()):
                results.append(result)
        except BaseException as error:
            errors[number] = error
            stopping.set()

    threads = [
        threading.Thread(target=serve, args=[k], name="segscore", daemon=True) for k in range(len(workers))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(_TICK_SECONDS)
                progress(done_before + sum(done), total)
    finally:
        stopping.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[min(errors)]
    return results
