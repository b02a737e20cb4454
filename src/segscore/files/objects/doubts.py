"""Refusing a run that took ids for classes, or classes for ids. Only the whole run can show that."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, islice

import numpy as np

from segscore.backends.sample import SampleCounts
from segscore.files.aligning.windows import Task, WindowReader
from segscore.files.decoding import errors
from segscore.files.objects.instance_ids import no_ids
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.showing.class_maps import samples_in
from segscore.labels.scheme import SIDES, Labels
from segscore.measures.objects.datasets import BENCHMARKS
from segscore.storage.columns import COUNTS, joined
from segscore.storage.state import State
from segscore.support.errors import SEE_INSPECT, InputError, Remedy

# At most so many samples are read again. One object in fewer parts than this may be an occluded one.
_CONFIRMED, _MANY_PARTS = 8, 3
# Ids are told from classes by so many samples.
_SURVEYED = 24


def refuse_misread_objects(options: FileOptions, pairs: Sequence[Pair], run: State) -> None:
    """Raise the first doubt that the counts of a run, and a second look at its files, bear out."""
    if options.object_ids is None:
        _refuse_ids_as_classes(options, pairs, run)
    elif options.object_ids.source == "semantickitti":
        _refuse_scans_without_ids(options, pairs, run)
    elif options.object_ids.source == "instances":
        _refuse_foregrounds(options, pairs, run)


def _refuse_ids_as_classes(options: FileOptions, pairs: Sequence[Pair], run: State) -> None:
    """Raise if classes that have only numbers were mostly confused, and the files look like masks of ids."""
    labels = options.labels
    is_meant = any(map(options.is_meant, SIDES)) or options.dataset or labels.truth_map is not None
    if len(labels) <= 2 or is_meant or labels.names != Labels(len(labels)).names:
        return
    matrix = run.table.read()[0]
    overlap = matrix[1:, 1:].sum()
    # The sides must agree on where the foreground is, and not on its values.
    if overlap <= matrix[0, 1:].sum() + matrix[1:, 0].sum() or 2 * matrix[1:, 1:].trace() > overlap:
        return
    from segscore.files.inspecting.objects import likely_ids
    from segscore.files.inspecting.reading.census import excerpt_of

    with WindowReader(options) as reader:
        excerpts = [
            excerpt_of(pair, window)
            for pair in pairs[:: len(pairs) // _SURVEYED + 1]
            for window in islice(reader.read(Task(0, pair)), _CONFIRMED)
        ]
    if (ids := likely_ids(options, excerpts)) and ids.is_sure:
        classes = Remedy("if they are classes", {f"{ids.side}_ids": "index"})
        raise InputError(ids.cause, [ids.remedy(options.source), classes, SEE_INSPECT])


def _refuse_scans_without_ids(options: FileOptions, pairs: Sequence[Pair], run: State) -> None:
    """Raise if a side has things, and none of its points has an instance. One scan may well lack any."""
    assert options.object_ids is not None
    labels, rows = options.labels, joined(run.snapshot().blocks)[COUNTS]
    counts, things = SampleCounts.split(rows, len(labels)), labels.indices(BENCHMARKS["semantickitti"].things)
    with WindowReader(options) as reader:
        for side in options.object_ids.sides:
            suspects = list(compress(pairs, getattr(counts, side)[:, things].any(axis=1)))
            scans = (
                each.images[SIDES.index(side)] for pair in suspects for each in reader.read(Task(0, pair))
            )
            has_ids = any(scan.objects is not None and np.any(scan.objects >> 16) for scan in scans)
            if suspects and not has_ids:
                error = no_ids(
                    "store each point's instance in its upper 16 bits, which are 0 in every file", "iou"
                )
                raise errors.about(side, suspects[0].path(side), error)


def _refuse_foregrounds(options: FileOptions, pairs: Sequence[Pair], run: State) -> None:
    """Raise if no file of a side holds two ids, and one holds an object in many parts."""
    assert options.object_ids is not None
    columns = joined(run.snapshot().blocks)
    for side, column in zip(options.object_ids.sides, ("true_objects", "pred_objects"), strict=False):
        objects = np.nan_to_num(columns[column][:, 1])
        if objects.max() > 1 or options.is_meant(side):
            continue
        for pair in (pairs[sample] for sample in np.flatnonzero(objects)[:_CONFIRMED]):
            if (parts := _parts_of_one_id(options, pair, SIDES.index(side))) >= _MANY_PARTS:
                cause = f"holds one id in {parts:,} separate parts, and no file of that side has two objects"
                changes: dict[str, object] = {"components": True}
                if side == "truth":
                    changes |= {"binary": True, "instances": None}
                remedies = [
                    Remedy("if each part is an object", changes),
                    Remedy("if they are one object", {f"{side}_ids": "index"}),
                ]
                raise errors.about(side, pair.path(side), InputError(cause, remedies))


def _parts_of_one_id(options: FileOptions, pair: Pair, which: int) -> int:
    """The connected components of the truth (0) or the prediction (1), or 0 if it has several ids."""
    from scipy import ndimage

    for _, sample in samples_in(options, pair):
        inside = sample.maps[which] == 1
        if len(np.unique(sample.instances[:2][which][0][inside])) == 1:
            return int(ndimage.label(inside, np.ones((3,) * inside.ndim))[1])
    return 0
