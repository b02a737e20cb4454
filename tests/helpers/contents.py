"""All that an accumulator holds, as NumPy arrays that tests can compare."""

from collections import namedtuple

import numpy as np

from segscore.storage.accumulator import state_of
from segscore.storage.columns import COUNTS, joined

Contents = namedtuple("Contents", "labels matrix missed ids rows complete provenance measures columns")


def snapshot(counts):
    saved, classes = state_of(counts).snapshot(), len(counts.labels)
    table = np.zeros((classes, classes + 1), int) if saved.counts is None else saved.counts
    columns = dict(joined(saved.blocks)) if saved.ids else {}
    rows = columns.pop(COUNTS, np.zeros((0, 3 * classes + len(counts.labels.groups)), int))
    matrix, missed = table[:classes, :classes], table[:classes, classes]
    return Contents(
        saved.labels,
        matrix,
        missed,
        saved.ids,
        rows,
        saved.complete,
        saved.provenance._replace(origin=saved.provenance.origin._replace(readers=())),  # Those hold no data.
        saved.measures,
        columns,
    )
