"""From the counts of one binary pair per channel to those of a `MultiLabel`, `Curves` or `Calibration`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import SampleCounts
from segscore.files.channels.layout import Channels
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pairing
from segscore.files.running.counting import Counted
from segscore.files.running.merging import merge
from segscore.storage.columns import COUNTS, joined, regions_of
from segscore.storage.origin import SCORE_UNIT
from segscore.storage.provenance import Coverage
from segscore.storage.state import Snapshot, State
from segscore.support.errors import InputError, Remedy


def merge_channels(options: FileOptions, pairing: Pairing, results: Iterable[Counted]) -> State:
    """`merge`, for pairs that are the channels of each sample in turn."""
    channels = options.channels
    assert channels
    rows, columns = channels.form.layer_shape(0)
    bins, units = np.zeros((channels.form.layers, rows, columns), np.int64), dict[str, str]()

    def noting_bins() -> Iterator[Counted]:
        for result in results:
            if result.bins:
                units.update(result.bins.units)
                for layer, filled, counts in result.bins.filled:
                    bins[layer, filled] += counts
            yield result

    binary = merge(options, pairing, noting_bins()).snapshot()
    pairs, known = pairing.pairs, binary.provenance
    assert known.coverage
    coverage = _per_sample(known.coverage, pairing, len(channels.counted))
    read_as = {f"{side}_ids": getattr(binary.labels, f"{side}_ids") for side in options.thresholds}
    labels = channels.labels.replace(**read_as)
    if channels.form.bins:
        _require_one_unit(units)
        origin = known.origin._replace(sources=tuple({SCORE_UNIT: unit} for unit in units))
        known = known._replace(coverage=coverage.pooled(), origin=origin)
        return State.restore(
            Snapshot(labels, bins.reshape(-1, columns), provenance=known, form=channels.form)
        )
    run = _side_by_side(channels, binary._replace(provenance=known._replace(coverage=coverage)))
    ids = [pair.key.rpartition("/")[0] for pair in pairs[:: len(channels.counted)]]
    return State.restore(run._replace(labels=labels, ids=ids))


def _side_by_side(channels: Channels, binary: Snapshot) -> Snapshot:
    """The same counts, with a row per sample and a column per class."""
    classes = len(channels.labels)

    def spread(by_pair: NDArray[Any]) -> NDArray[Any]:
        """From a number for each pair to (samples, classes)."""
        return np.ascontiguousarray(by_pair).reshape(-1, classes)

    columns = dict(joined(binary.blocks))
    hits, truth, pred, _ = SampleCounts.split(columns.pop(COUNTS).astype(np.int64), 2)
    rows = SampleCounts(*map(spread, (hits[:, 1], truth[:, 1], pred[:, 1], truth.sum(axis=1)))).joined()
    # Each layer has the truth's 0 and 1 by the prediction's 0, 1 and no class.
    table = np.zeros((classes, 4, 4), np.int64)
    for value in (0, 1):
        table[:, value, value] = spread(hits[:, value]).sum(axis=0)
        table[:, 1 - value, value] = spread(pred[:, value] - hits[:, value]).sum(axis=0)
    for value in (0, 1):
        table[:, value, 2] = spread(truth[:, value]).sum(axis=0) - table[:, value, :2].sum(axis=1)
    columns = {name: spread(column[:, 1]) for name, column in columns.items()}
    if measured := binary.provenance.measured:
        measured = measured.summed([columns])._replace(classes=frozenset(regions_of(channels.labels)))
    return binary._replace(
        labels=channels.labels,
        counts=table.reshape(-1, 4),
        blocks=[{COUNTS: rows, **columns}],
        provenance=binary.provenance._replace(measured=measured),
        form=channels.form,
    )


def _per_sample(coverage: Coverage, pairing: Pairing, channels: int) -> Coverage:
    """A sample's dropped pixels are those of all its channels."""

    def added(by_pair: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.asarray(by_pair.reshape(-1, channels, by_pair.shape[1]).sum(axis=1))

    lacking = np.reshape([pair.is_missing or "pred" in pair.empty for pair in pairing.pairs], (-1, channels))
    return coverage._replace(
        dropped=added(coverage.dropped),
        uncovered=None if coverage.uncovered is None else added(coverage.uncovered),
        empty=int(lacking.any(axis=1).sum()),
    )


def _require_one_unit(units: dict[str, str]) -> None:
    """Pixels of all files are ranked together, by their stored values."""
    if len(units) > 1:
        found = " and ".join(f"{path} holds {unit}" for unit, path in sorted(units.items()))
        cause = f"the predictions' scores are in different units, and cannot be ranked together: {found}"
        raise InputError(cause, [Remedy("save them all alike")])
