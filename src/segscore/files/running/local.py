"""Counting on this machine's cores, and stopping at the first error or at Ctrl-C."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TypeAlias

from segscore.files.aligning.windows import Task
from segscore.files.options import FileOptions
from segscore.files.pairing.listing import TIFF_EXTENSIONS
from segscore.files.running.counting import Counted, count_tasks
from segscore.files.running.progress import Progress

Batch: TypeAlias = Sequence[Task]
Worker: TypeAlias = Callable[[Iterable[Batch]], Counted | None]

_TICK_SECONDS = 0.1
# After Ctrl-C, threads get this long to finish the file in hand.
_GRACE_SECONDS = 0.4
# A run of many samples times a few first. The rest comes from the small files of bench/test_files.py:
# how long a pair holds the GIL, how much work repays starting a process, and a round trip to it.
_MANY_SAMPLES, _TIMED_TASKS = 256, 8
_GIL_SECONDS, _GIL_SECONDS_TIFF = 90e-6, 1.2e-3
_PROCESS_SECONDS, _BATCH_SECONDS = 0.4, 0.01
# Each holds about 20 MB of windows, and one pair of rasters is to stay under 500 MB (the same benchmark).
_THREADS_PER_RASTER = 10


def count_locally(
    options: FileOptions, tasks: Sequence[Task], cores: int, progress: Progress
) -> list[Counted]:
    """On threads, unless the files are so small that processes, or one thread, are quicker."""
    work: Worker = partial(_count_batches, options)
    seconds: list[float] = []
    samples = tasks[-1].sample + 1
    spread = range(0, len(tasks), len(tasks) // _TIMED_TASKS + 1)
    first = [count_tasks(options, _timed(tasks, spread, seconds))] if samples >= _MANY_SAMPLES else []
    timed = spread[: len(seconds)]
    cores = min(cores, samples * _THREADS_PER_RASTER)
    rest = [task for number, task in enumerate(tasks) if number not in timed]
    workers, size = [work] * min(cores, len(rest)), 1
    with ExitStack() as stack:
        if first:
            each = sorted(seconds[1:])[len(seconds) // 2 - 1]  # The first includes loading the kernels.
            held = _GIL_SECONDS_TIFF if rest[0].pair.truth.lower().endswith(TIFF_EXTENSIONS) else _GIL_SECONDS
            workers, size = workers[: max(1, int(each / held))], max(1, int(_BATCH_SECONDS / each))
            if (processes := min(cores, int(len(rest) * each / _PROCESS_SECONDS))) > len(workers):
                workers = _with_processes(work, processes - 1, stack)
        batches = [rest[start : start + size] for start in range(0, len(rest), size)]
        return first + _run(workers, batches, lambda more: progress(len(seconds) + more, len(tasks)))


def _count_batches(options: FileOptions, batches: Iterable[Batch]) -> Counted:
    return count_tasks(options, itertools.chain.from_iterable(batches))


def _timed(tasks: Sequence[Task], numbers: range, seconds: list[float]) -> Iterator[Task]:
    for number in numbers:
        started = time.perf_counter()
        yield tasks[number]
        seconds.append(time.perf_counter() - started)
        if sum(seconds[1:]) > _BATCH_SECONDS:
            return


def _with_processes(work: Worker, count: int, stack: ExitStack) -> list[Worker]:
    """This process takes a share too, and so does everything if no other can be started."""
    from segscore.files.running.processes import WorkerProcess

    processes = []
    with suppress(OSError):
        for _ in range(count):
            processes.append(stack.enter_context(closing(WorkerProcess(work))))

    def here(batches: Iterable[Batch]) -> Counted | None:
        try:
            return work(batches)
        finally:
            for process in processes:
                process.dismiss()

    return [here, *processes]


def _run(workers: Sequence[Worker], batches: Sequence[Batch], tick: Callable[[int], None]) -> list[Counted]:
    """Call each worker on a thread, with whichever batches it gets to first.

    Of several errors the earliest batch's is raised, whichever thread met it.
    """
    numbers, stopping = iter(range(len(batches))), threading.Event()
    results: list[Counted] = []
    errors: dict[int, BaseException] = {}
    done = [0] * len(workers)

    def serve(place: int) -> None:
        current = -1

        def take() -> Iterator[Batch]:
            nonlocal current
            while not stopping.is_set() and (number := next(numbers, None)) is not None:
                current = number
                yield batches[number]
                done[place] += len(batches[number])

        try:
            if result := workers[place](take()):
                results.append(result)
        except BaseException as error:
            errors[current] = error
            stopping.set()

    threads = [
        threading.Thread(target=serve, args=(k,), name="segscore", daemon=True) for k in range(len(done))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(_TICK_SECONDS)
                tick(sum(done))
    finally:
        stopping.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[min(errors)]
    return results
