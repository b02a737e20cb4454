"""A run over files always keeps counts per sample, so its rival for their cost is itself without them."""

from contextlib import contextmanager

import numpy as np
import pytest

from segscore.backends.dispatcher import Tally


@contextmanager
def without_samples(classes):
    """While this holds, files are counted into the pooled table alone. It gives the patch."""
    update, no_rows = Tally.update, np.zeros((1, 3 * classes), np.int32)

    def without_rows(self, truth, pred, weights, options):
        update(self, truth, pred, weights)
        return no_rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tally, "update", without_rows)
        yield patch
