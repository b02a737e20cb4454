"""One update of a state, from its inputs to its commit.

Plain counting goes straight into the state's table. Measures and chunks are counted apart first, and then
added, so that their errors too leave the state as it was.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.chunked import Chunks
from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.inputs.lookup import Lookup
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.backends.inputs.spacing import Spacing, checked_spacings
from segscore.backends.inputs.views import View
from segscore.backends.sample import samples_of
from segscore.labels.scheme import Labels
from segscore.storage.columns import COUNTS, Measure, joined, measured_columns, needs_whole_samples
from segscore.storage.provenance import Measured
from segscore.storage.sample_ids import SampleId
from segscore.storage.state import State
from segscore.storage.windows import Windows, merge_windows
from segscore.support.threads import LOCK, single_threaded


def update(
    state: State,
    truth: Any,
    pred: Any,
    weights: Any = None,
    options: UpdateOptions = PLAIN,
    ids: Sequence[SampleId] | None = None,
    spacing: Any = None,
) -> None:
    """Count one batch, whole or not at all. `options.samples` is the number of `ids`."""
    if type(truth) is not np.ndarray and _is_being_traced():
        sys.modules["torch"].compiler.disable(update)(state, truth, pred, weights, options, ids, spacing)
        return
    device, views, options = locate(truth, pred, weights, options)
    if device == "chunks":
        _update_from_chunks(state, [truth, pred, weights][: len(views)], options, ids, spacing)
    elif state.measures:
        _update_and_measure(state, device, views, options, ids or [], spacing)
    else:
        state.table.count(
            device, views, options, state.record if ids is None else partial(state.record, ids=ids)
        )


def measured_classes(labels: Labels) -> frozenset[int]:
    """The classes that measures cover: those in the means."""
    return frozenset(labels.mean_over or range(len(labels))) - labels.ignored_classes


def _is_being_traced() -> bool:
    """Whether torch.compile is reading this code, which it can make nothing of."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def _update_and_measure(
    state: State,
    device: str,
    views: list[View],
    options: UpdateOptions,
    ids: Sequence[SampleId],
    spacing: Any,
    spacings: Sequence[Spacing] | None = None,
) -> None:
    """`spacing` is the user's argument. A chunk has the `spacings` of its samples in its place."""
    state.table.require_device(device, "the inputs are")
    batch = CountTable(state.table.lookup)
    plan, rows, pixels = batch.count(device, views, options)
    batch.wait()
    spacings = spacings or checked_spacings(spacing, plan.given_shape[1:], len(ids))
    samples, classes = (
        list(samples_of(plan, views, batch.to_host(rows), spacings)),
        measured_classes(state.labels),
    )
    columns = measured_columns(state.measures, samples, state.labels, classes)
    measured = Measured.of(spacings[0], classes) if ids else None
    with LOCK:
        state.table.add(batch, state.record(state.table.adopt(rows), pixels, ids, columns, measured))


def _update_from_chunks(
    state: State, inputs: list[Any], options: UpdateOptions, ids: Sequence[SampleId] | None, spacing: Any
) -> None:
    state.table.require_device("cpu", "chunked inputs are counted")
    lookup, measures = state.table.lookup, state.measures
    chunks = Chunks(inputs, options, lookup.classes, needs_whole_samples(measures))
    spacings = checked_spacings(spacing, chunks.shape[1:], len(ids)) if measures and ids else []
    count = partial(_count_chunk, lookup, state.labels, measures, spacings)
    found = chunks.reduce(count, merge_windows).state.snapshot()
    assert found.counts is not None
    batch = CountTable.of(
        lookup, found.counts, chunks.one_hot_axis(found.counts[: lookup.classes, : lookup.classes])
    )
    columns = dict(joined(found.blocks)) if ids else {}
    pixels = math.inf if len(inputs) > 2 else math.prod(chunks.shape)
    with LOCK:
        rows = columns.pop(COUNTS, None)
        state.table.add(batch, state.record(rows, pixels, ids, columns, found.provenance.measured))


def _count_chunk(
    lookup: Lookup,
    labels: Labels,
    measures: tuple[Measure, ...],
    spacings: Sequence[Spacing],
    first: int,
    options: UpdateOptions,
    *inputs: Any,
) -> Windows:
    """Runs on a Dask worker, which already has a thread per core. `first` is the chunk's first sample."""
    state, numbers = State(labels, measures, lookup.strays), range(first, first + (options.samples or 0))
    device, views, options = locate(inputs[0], inputs[1], inputs[2] if len(inputs) > 2 else None, options)
    if device != "cpu":
        raise ValueError(f"chunked inputs are counted on cpu, but a chunk is on {device}")
    ids = [None] * len(numbers)
    with single_threaded():
        if measures:
            _update_and_measure(state, device, views, options, ids, None, spacings[first : numbers.stop])
        else:
            state.table.count(device, views, options, partial(state.record, ids=ids))
    return Windows(state, numbers)
