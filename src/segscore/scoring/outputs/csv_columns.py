"""The columns of the CSV, which has a row for each sample and each class or group."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.scoring.availability import settings_of, unit_of
from segscore.scoring.catalogue import PER_CLASS
from segscore.scoring.counts import Counts
from segscore.scoring.names import COLUMNS
from segscore.storage.columns import COUNTS, Block
from segscore.storage.provenance import DROP_REASONS, UNCOVERED, Coverage
from segscore.storage.sample_log import Samples


def csv_columns(
    samples: Samples,
    scores: Iterable[str],
    coverage: Coverage | None,
    subsets: Mapping[Any, Hashable],
    pooled: Mapping[str, NDArray[Any]],
) -> Iterator[dict[str, NDArray[Any]]]:
    """For each block of samples, the columns by name, as samples by classes and then groups.

    `subsets` has each sample's subset by its id, or is empty. `pooled` has scores of the whole run, by class.
    """
    labels, start = samples.labels, 0
    more = [PER_CLASS[name] for name in scores if name not in COLUMNS]
    settings = settings_of(scores, samples.measured)
    settings.pop("unit", None)
    kinds = np.array(["class"] * len(labels) + ["group"] * len(labels.groups))
    for block in samples.blocks:
        counts, stop = _classes_and_groups(block, samples), start + len(block[COUNTS])
        columns = {name: PER_CLASS[name].formula(counts) for name in COLUMNS}
        pixels = {"intersection": counts.hits, "truth": counts.truth, "pred": counts.pred}
        is_whole = block[COUNTS].dtype.kind != "f"
        columns |= {name: values.astype(np.int64) if is_whole else values for name, values in pixels.items()}
        if coverage:
            columns |= {
                f"dropped_{why}": coverage.dropped[start:stop, [k]] for k, why in enumerate(DROP_REASONS)
            }
            columns["files_passed_over"] = np.array(sum(coverage.passed_over.values()))
        columns |= {score.name: score.formula(counts) for score in more}
        columns |= {f"{s.unit}_unit": np.array(unit_of(s, samples.measured)) for s in more if s.unit}
        columns |= {name: block.get(name, np.array(text)) for name, text in settings.items()}
        columns |= {name: block[name] for name in samples.measured.totals} if samples.measured else {}
        if subsets:
            columns["subset"] = np.array([[str(subsets[each])] for each in samples.ids[start:stop]])
        if coverage and coverage.uncovered is not None:
            columns |= {
                f"uncovered_{how}": coverage.uncovered[start:stop, [k]] for k, how in enumerate(UNCOVERED)
            }
        if coverage and coverage.missing():
            columns["missing_skipped"] = np.array(coverage.skipped)
            columns["missing_empty"] = np.array(coverage.empty)
        columns |= {f"pooled_{name}": values for name, values in pooled.items()}
        columns["kind"], start = kinds, stop
        yield {name: np.broadcast_to(values, counts.hits.shape) for name, values in columns.items()}


def _classes_and_groups(block: Block, samples: Samples) -> Counts:
    counts = Counts.of_samples(block, samples.labels)
    if not samples.labels.groups:
        return counts
    groups = Counts.of_samples(block, samples.labels, of_groups=True)
    hits, truth, pred = (np.hstack(pair) for pair in zip(counts[:3], groups[:3], strict=True))
    return Counts(hits, truth, pred, counts.scored, block)
