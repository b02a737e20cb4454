"""One update of a state, from its inputs to its commit.

Plain counting goes straight into the state's table. Measures, lists of images and chunks are counted apart
first, and then added, so that their errors too leave the state as it was.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.count_table import CountTable
from segscore.backends.dispatcher import locate
from segscore.backends.errors.bad_values import for_form
from segscore.backends.inputs.instances import Instances
from segscore.backends.inputs.lists import LISTS, split, split_spacing
from segscore.backends.inputs.lookup import Lookup, lookup_of
from segscore.backends.inputs.options import PLAIN, UpdateOptions
from segscore.backends.inputs.spacing import Spacing, checked_spacings
from segscore.backends.inputs.views import View
from segscore.backends.sample import Batch, SampleCounts, batch_of
from segscore.labels.scheme import Labels
from segscore.storage.columns import COUNTS, MAX_WHOLE_PIXELS, Block, joined, needs_whole_samples
from segscore.storage.measured import Measured, measure_channels, measure_samples
from segscore.storage.sample_ids import SampleId
from segscore.storage.state import State
from segscore.storage.windows import Windows, merge_windows
from segscore.support.arrays import AnyArray, namespace
from segscore.support.errors import InputError, in_context
from segscore.support.threads import LOCK, single_threaded

_CHUNKS_ARE = "chunked inputs are counted"


class _Counted(NamedTuple):
    """What `State.record` needs to know of a batch that was counted apart."""

    rows: AnyArray | None  # The counts per sample, if it has samples.
    pixels: float
    columns: Block  # Those of the measures.
    measured: Measured | None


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
        untraced = sys.modules["torch"].compiler.disable(update)
        untraced(state, truth, pred, weights, options, ids, spacing, instances)
        return
    if instances or isinstance(truth, LISTS) or isinstance(pred, LISTS) or isinstance(weights, LISTS):
        inputs = {"truth": truth, options.pred_name: pred, "weights": weights}
        if instances:
            inputs |= {"truth_instances": instances.truth, "pred_instances": instances.pred}
        if samples := split(inputs, options.samples):
            _update_from_lists(state, samples, options, ids, spacing, instances)
            return
    device, views, options = locate(truth, pred, weights, options)
    if device == "chunks":
        _update_from_chunks(state, [truth, pred, weights][: len(views)], options, ids, spacing, instances)
    elif state.measures or (state.form.has_masks and _channels_differ(state, options)):
        apart = CountTable(state.table.lookup)
        counted = _count_apart(state, apart, device, views, options, spacing, instances)
        _add(state, apart, counted, ids)
    else:
        record = state.record if ids is None else partial(state.record, ids=ids)
        state.table.count(device, views, options, record)


def _count_apart(
    state: State,
    apart: CountTable,
    device: str,
    views: list[View],
    options: UpdateOptions,
    spacing: Any,
    instances: Instances | None,
) -> _Counted:
    """Count into `apart`, and apply any measures. The state does not change."""
    state.table.require_device(device, "the inputs are")
    _require_holdable(state, getattr(views[0].owner, "shape", ()), options)
    if state.form.has_masks and (state.measures or _channels_differ(state, options)):
        return _count_each_channel(state, apart, device, views, options, spacing)
    plan, rows, pixels = apart.count(device, views, options)
    if not state.measures:
        return _Counted(rows, pixels, {}, None)
    apart.wait()
    spacings = checked_spacings(spacing, plan.given_shape[1:], options.samples or 0)
    samples = batch_of(apart, plan, views, rows, spacings, instances)
    return _Counted(rows, pixels, *measure_samples(state.measures, state.labels, samples))


def _channels_differ(state: State, options: UpdateOptions) -> bool:
    """Whether channels have thresholds or ignored values of their own."""
    return options.thresholds is not None or len(set(state.form.ignored)) > 1


def _count_each_channel(
    state: State, apart: CountTable, device: str, views: list[View], options: UpdateOptions, spacing: Any
) -> _Counted:
    """`_count_apart` with each channel as a matrix of two classes, which measures can take."""
    counted = []
    for channel, ignored in enumerate(state.form.ignored):
        threshold = options.thresholds[channel] if options.thresholds else options.threshold
        own = options._replace(channel=(channel, state.form.layers), threshold=threshold, thresholds=None)
        table = CountTable(_two_classes(ignored))
        try:
            plan, rows, _ = table.count(device, views, own)
        except InputError as error:
            raise for_form(error, state.form) from None
        apart.add(table, layer=channel)
        counted.append((table, plan, rows))
    if options.samples is None:
        return _Counted(None, 0, {}, None)
    xp = namespace(counted[0][2])
    hits, truth, pred, _ = SampleCounts.split(xp.stack([rows for *_, rows in counted], axis=1), 2)
    rows = SampleCounts(hits[..., 1], truth[..., 1], pred[..., 1], truth[..., 0] + truth[..., 1]).joined()
    if not state.measures:
        return _Counted(rows, 0, {}, None)
    apart.wait()
    spacings = checked_spacings(spacing, plan.given_shape[1:], options.samples)

    def samples(channel: int) -> Batch:
        table, plan, rows = counted[channel]
        return batch_of(table, plan, views, rows, spacings)

    return _Counted(rows, 0, *measure_channels(state.measures, state.labels, options.samples, samples))


@lru_cache(maxsize=64)
def _two_classes(ignored: tuple[int, ...]) -> Lookup:
    return lookup_of(Labels(2, ignored))


def _add(state: State, apart: CountTable, counted: _Counted, ids: Sequence[SampleId] | None) -> None:
    """Commit what was counted apart."""
    with LOCK:
        rows = state.table.adopt(counted.rows) if ids else None
        state.table.add(apart, state.record(rows, counted.pixels, ids, counted.columns, counted.measured))


def _update_from_lists(
    state: State,
    samples: list[dict[str, Any]],
    options: UpdateOptions,
    ids: Sequence[SampleId] | None,
    spacing: Any,
    instances: Instances | None,
) -> None:
    """Count samples one after the other, as `split` gives them, and commit all of them together."""
    options.check(state.table.lookup.classes)  # Here, since no item is to blame.
    apart, parts = CountTable(state.table.lookup), []
    options = options._replace(samples=None if ids is None else 1)
    for place, (sample, steps) in enumerate(zip(samples, split_spacing(spacing, len(samples)), strict=True)):
        truth, pred, weights, *objects = sample.values()
        own = instances and Instances(objects[0], objects[1], None if instances.raw_pred is None else pred)
        try:
            parts.append(_count_apart(state, apart, *locate(truth, pred, weights, options), steps, own))
        except ValueError as error:
            raise in_context(f"in item {place}, as a batch of one, ", error) from None
    measured = None
    for part in parts:
        measured = part.measured.plus(measured) if part.measured else measured
    rows = apart.concatenated([part.rows for part in parts]) if ids else None
    columns = joined([part.columns for part in parts])
    _add(state, apart, _Counted(rows, sum(part.pixels for part in parts), columns, measured), ids)


def _require_holdable(state: State, shape: Sequence[int], options: UpdateOptions) -> None:
    """Refuse a batch of this shape if the measures would have to hold too large a sample."""
    pixels = math.prod(shape[1:]) // (state.form.layers if options.truth == "labels" else len(state.labels))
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
    chunks = Chunks(inputs, options, lookup, needs_whole_samples(state.measures))
    spacings = checked_spacings(spacing, chunks.shape[1:], len(ids or ())) if state.measures else []
    blank = partial(State, state.labels, state.measures, lookup.strays, state.form)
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
    truth, pred, weights = inputs if len(inputs) == 3 else (*inputs, None)
    ids, spacing = [None] * len(numbers), spacings[first : numbers.stop] or None
    objects = Instances(*instances) if instances else None
    with single_threaded():
        update(state, truth, pred, weights, options, ids, spacing, objects)
    state.table.require_device("cpu", _CHUNKS_ARE)
    return Windows(state, numbers)
