"""A run over files always keeps counts per sample, so its rival for their cost is itself without them."""

from contextlib import contextmanager

import numpy as np
import pytest

from segscore.backends.count_table import CountTable


@contextmanager
def without_samples(classes):
    """While this holds, files are counted into the pooled table alone. It gives the patch."""
    count, no_rows = CountTable.count, np.zeros((1, 3 * classes), np.int32)

    def without_rows(self, device, views, options):
        plan, _, pixels = count(self, device, views, options._replace(samples=None))
        return plan, no_rows, pixels

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CountTable, "count", without_rows)
        yield patch
