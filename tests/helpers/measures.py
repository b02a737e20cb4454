"""A measure of the tests' own, which uses what `Volume` does not: the pixels, a setting, and values."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from segscore.storage.columns import Measure


@dataclass(frozen=True)
class LongestRun(Measure):
    """The longest run of a region's pixels in C order, in each input. Infinite if only the other has any."""

    shortest: int = 1

    columns = {"true_run": "value", "predicted_run": "value"}  # noqa: RUF012

    def __call__(self, sample, regions):
        assert not np.any(sample.pred[~sample.valid] < len(sample.counts.truth))
        pairs = [self.of(np.isin(sample.truth, each), np.isin(sample.pred, each)) for each in regions]
        return dict(zip(self.columns, np.transpose(pairs), strict=True))

    def of(self, truth, pred):
        runs = [
            [len(list(run)) for inside, run in itertools.groupby(side.ravel()) if inside]
            for side in (truth, pred)
        ]
        missing = math.inf if any(runs) else math.nan
        return [max(*own, self.shortest) if own else missing for own in runs]
