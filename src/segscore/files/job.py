"""One run over files, from pairs to counts."""

from __future__ import annotations

import operator
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from segscore.backends.threads import get_num_threads
from segscore.confusion import ConfusionMatrix
from segscore.files.counting import Counted, count_tasks
from segscore.files.local import count_locally
from segscore.files.merging import merge
from segscore.files.pairing import Pair
from segscore.files.pieces import Task, plan_tasks
from segscore.files.progress import Progress, progress_bar
from segscore.files.rules import Rules

# A batch costs a few milliseconds (bench/test_integrations.py), but every thread needs several.
_BATCHES_PER_THREAD, _FEWEST_BATCHES, _LARGEST_BATCH = 8, 64, 128


def count_pairs(
    rules: Rules, pairs: Sequence[Pair], threads: int | None, scheduler: str | None
) -> ConfusionMatrix:
    """Count on this machine or on a cluster."""
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"--threads must be at least 1, not {threads}")
    keys = [pair.key for pair in pairs]
    with progress_bar() as progress:
        if scheduler is not None:
            with closing(_on_cluster(rules, pairs, scheduler, progress)) as results:
                return merge(rules, keys, results)
        tasks = plan_tasks(pairs, rules.resize is not None)
        return merge(rules, keys, count_locally(rules, tasks, threads or get_num_threads(), progress))


def _on_cluster(
    rules: Rules, pairs: Sequence[Pair], scheduler: str, progress: Progress
) -> Generator[Counted, None, None]:
    from segscore.files.cluster import run_on_cluster

    def absolute(path: str) -> str:
        return str(Path(path).absolute())

    pairs = [Pair(p.key, absolute(p.truth), absolute(p.pred), p.mask and absolute(p.mask)) for p in pairs]
    tasks = plan_tasks(pairs, rules.resize is not None)
    paths = list(dict.fromkeys(path for pair in (pairs[0], pairs[-1]) for path in pair[1:] if path))
    work, size = partial(count_tasks, rules), 1

    def batches(threads: int) -> list[list[Task]]:
        nonlocal size
        size = min(-(-len(tasks) // max(_BATCHES_PER_THREAD * threads, _FEWEST_BATCHES)), _LARGEST_BATCH)
        return [tasks[start : start + size] for start in range(0, len(tasks), size)]

    with closing(run_on_cluster(scheduler, work, batches, paths)) as results:
        for number, result in enumerate(results, 1):
            progress(min(number * size, len(tasks)), len(tasks))
            yield result
