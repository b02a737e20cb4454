"""Sharing the pairs of a run out, on this machine or on a cluster."""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from segscore.files.aligning.windows import Task, plan_tasks
from segscore.files.channels.folding import merge_channels
from segscore.files.channels.reading import channel_tasks
from segscore.files.formats.image import version_of
from segscore.files.formats.readers import guarded
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair, Pairing
from segscore.files.running.counting import Counted, StrayError, count_portions
from segscore.files.running.local import count_locally
from segscore.files.running.merging import merge
from segscore.files.running.progress import Progress, progress_bar
from segscore.files.running.survey import explained
from segscore.storage.state import State
from segscore.support.threads import checked_threads, get_num_threads

# A portion costs a few milliseconds (bench/test_integrations.py), but every thread needs several.
_PORTIONS_PER_THREAD, _FEWEST_PORTIONS, _LARGEST_PORTION = 8, 64, 128


def count_pairs(options: FileOptions, pairing: Pairing, threads: int | None, scheduler: str | None) -> State:
    """The counts of all pairs. A raster that is rewritten meanwhile is an error."""
    threads = checked_threads(threads)
    pairs = pairing.pairs if scheduler is None else list(map(_absolute, pairing.pairs))
    with progress_bar() as progress:
        tasks = channel_tasks(pairs, options) if options.channels else plan_tasks(pairs, options)
        merged = merge_channels if options.channels else merge
        before = _versions(tasks)
        try:
            if scheduler is None:
                counts = merged(
                    options, pairing, count_locally(options, tasks, threads or get_num_threads(), progress)
                )
            else:
                with closing(_on_cluster(options, tasks, scheduler, progress)) as results:
                    counts = merged(options, pairing, results)
        except StrayError as error:
            raise explained(options, tasks, error) from None
    for path, version in _versions(tasks).items():
        if version != before[path]:
            raise ValueError(f"{path} was changed while it was being read")
    return counts


def _absolute(pair: Pair) -> Pair:
    truth, pred = (str(Path(path).absolute()) for path in (pair.truth, pair.pred))
    return pair._replace(truth=truth, pred=pred, mask=pair.mask and str(Path(pair.mask).absolute()))


def _versions(tasks: Sequence[Task]) -> dict[str, object]:
    """The size and the time of each raster that is opened again for each window."""
    paths = {path for task in tasks if task.part for path in task.pair.paths}
    return {path: guarded("raster", path, version_of, path) for path in paths}


def _count_portion(options: FileOptions, tasks: Sequence[Task]) -> Counted:
    return count_portions(options, [tasks])


def _on_cluster(
    options: FileOptions, tasks: Sequence[Task], scheduler: str, progress: Progress
) -> Generator[Counted, None, None]:
    from segscore.files.running.cluster import run_on_cluster

    paths = list(dict.fromkeys(path for task in (tasks[0], tasks[-1]) for path in task.pair.paths))
    work, size = partial(_count_portion, options), 1

    def portions(threads: int) -> list[Sequence[Task]]:
        nonlocal size
        size = min(
            math.ceil(len(tasks) / max(_PORTIONS_PER_THREAD * threads, _FEWEST_PORTIONS)), _LARGEST_PORTION
        )
        return [tasks[start : start + size] for start in range(0, len(tasks), size)]

    with closing(run_on_cluster(scheduler, work, portions, paths)) as results:
        for number, result in enumerate(results, 1):
            progress(min(number * size, len(tasks)), len(tasks))
            yield result
