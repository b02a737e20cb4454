"""Running tasks on this machine's threads, and stopping them at the first error or at Ctrl-C."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_TICK_SECONDS = 0.1
# After Ctrl-C, threads get this long to finish the file in hand.
_GRACE_SECONDS = 0.4


def run_on_threads(
    work: Callable[[Iterable[Item]], Result],
    items: Sequence[Item],
    threads: int,
    progress: Callable[[int], None],
) -> list[Result]:
    """Call `work` once per thread, on whichever items that thread gets to first.

    Of several errors, the earliest item's is raised, so a run fails the same way each time.
    """
    numbers, stopping = iter(range(len(items))), threading.Event()
    results: list[Result] = []
    errors: dict[int, BaseException] = {}
    done = [0] * min(threads, len(items))

    def serve(worker: int) -> None:
        current = -1

        def take() -> Iterator[Item]:
            nonlocal current
            while not stopping.is_set() and (number := next(numbers, None)) is not None:
                current = number
                yield items[number]
                done[worker] += 1

        try:
            results.append(work(take()))
        except BaseException as error:
            errors[current] = error
            stopping.set()

    workers = [
        threading.Thread(target=serve, args=(k,), name="segscore", daemon=True) for k in range(len(done))
    ]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                worker.join(_TICK_SECONDS)
                progress(sum(done))
    finally:
        stopping.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[min(errors)]
    return results
