"""One update of a state, from its inputs to its commit.

Plain counting goes straight into the state's table. Measures and chunks are counted apart first, and then
added, so that their errors too leave the state as it was.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.inputs.instances import Instances
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.backends.inputs.spacing import Spacing, checked_spacings
from segscore.backends.sample import samples_of
from segscore.storage.columns import COUNTS, MAX_WHOLE_PIXELS, joined, needs_whole_samples
from segscore.storage.measured import measure_samples
from segscore.storage.sample_ids import SampleId
from segscore.storage.state import State
from segscore.storage.windows import Windows, merge_windows
from segscore.support.threads import LOCK, single_threaded

_CHUNKS_ARE = "chunked inputs are counted"


def update(
    state: State,
    truth: Any,
    pred: Any,
    weights: Any = None,
    options: UpdateOptions = PLAIN,
    ids: Sequence[SampleId] | None = None,
    spacing: Any = None,
    instances: Instances | None = None,
) -> None:
    """Count one batch, whole or not at all. `options.samples` is the number of `ids`."""
    if type(truth) is not np.ndarray and _is_being_traced():
        sys.modules["torch"].compiler.disable(update)(
            state, truth, pred, weights, options, ids, spacing, instances
        )
        return
    device, views, options = locate(truth, pred, weights, options)
    if device == "chunks":
        _update_from_chunks(state, [truth, pred, weights][: len(views)], options, ids, spacing, instances)
    elif state.measures:
        state.table.require_device(device, "the inputs are")
        _require_holdable(state, getattr(truth, "shape", ()), options)
        batch = CountTable(state.table.lookup)
        plan, rows, pixels = batch.count(device, views, options)
        batch.wait()
        spacings = checked_spacings(spacing, plan.given_shape[1:], len(ids or ()))
        samples = samples_of(batch, plan, views, rows, spacings, instances)
        columns, measured = measure_samples(state.measures, state.labels, samples)
        with LOCK:
            state.table.add(batch, state.record(state.table.adopt(rows), pixels, ids, columns, measured))
    else:
        record = state.record if ids is None else partial(state.record, ids=ids)
        state.table.count(device, views, options, record)


def _require_holdable(state: State, shape: Sequence[int], options: UpdateOptions) -> None:
    """Refuse a batch of this shape if the measures would have to hold too large a sample."""
    pixels = math.prod(shape[1:]) // (1 if options.truth == "labels" else len(state.labels))
    if pixels > MAX_WHOLE_PIXELS and needs_whole_samples(state.measures):
        raise ValueError(
            f"a sample has {pixels:,} pixels, above the limit of {MAX_WHOLE_PIXELS:,} for measures that need "
            "it whole; cut it into smaller samples"
        )


def _is_being_traced() -> bool:
    """Whether torch.compile is reading this code, which it can make nothing of."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def _update_from_chunks(
    state: State,
    inputs: list[Any],
    options: UpdateOptions,
    ids: Sequence[SampleId] | None,
    spacing: Any,
    instances: Instances | None,
) -> None:
    from segscore.backends.chunked import Chunks  # Not sooner, which keeps `import segscore` quick.

    state.table.require_device("cpu", _CHUNKS_ARE)
    lookup = state.table.lookup
    _require_holdable(state, getattr(inputs[0], "shape", ()), options)
    chunks = Chunks(inputs, options, lookup.classes, needs_whole_samples(state.measures))
    spacings = checked_spacings(spacing, chunks.shape[1:], len(ids or ())) if state.measures else []
    blank = partial(State, state.labels, state.measures, lookup.strays)
    found = chunks.reduce(partial(_count_chunk, blank, spacings), merge_windows, instances).state.snapshot()
    assert found.counts is not None
    one_hot_axis = chunks.one_hot_axis(found.counts[: lookup.classes, : lookup.classes])
    columns = dict(joined(found.blocks)) if ids else {}
    pixels = math.inf if len(inputs) > 2 else math.prod(chunks.shape)
    with LOCK:
        along = state.record(columns.pop(COUNTS, None), pixels, ids, columns, found.provenance.measured)
        state.table.add(CountTable.of(lookup, found.counts, one_hot_axis), along)


def _count_chunk(
    blank: Callable[[], State],
    spacings: list[Spacing],
    first: int,
    options: UpdateOptions,
    instances: Sequence[Any],
    *inputs: Any,
) -> Windows:
    """Runs on a Dask worker, which already has a thread per core. `first` is the chunk's first sample."""
    state, numbers = blank(), range(first, first + (options.samples or 0))
    truth, pred, weights, *_ = *inputs, None
    with single_threaded():
        update(
            state,
            truth,
            pred,
            weights,
            options,
            [None] * len(numbers),
            spacings[first : numbers.stop] or None,
            Instances(*instances) if instances else None,
        )
    state.table.require_device("cpu", _CHUNKS_ARE)
    return Windows(state, numbers)
