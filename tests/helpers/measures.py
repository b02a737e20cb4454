"""A measure of the tests' own, which uses what `Volume` does not: the pixels, a setting, and values."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from segscore.storage.columns import SampleMeasure


@dataclass(frozen=True)
class LongestRun(SampleMeasure):
    """The longest run of a region's pixels in C order, in each input. Infinite if only the other has any."""

    shortest: int = 1

    _COLUMNS = {"true_run": "value", "predicted_run": "value"}  # noqa: RUF012

    def _of_sample(self, sample, regions):
        pairs = [self.of(*(np.isin(side, r.classes) & sample.valid for side in sample.maps)) for r in regions]
        return dict(zip(self._COLUMNS, np.transpose(pairs), strict=True))

    def of(self, truth, pred):
        runs = [
            [len(list(run)) for inside, run in itertools.groupby(side.ravel()) if inside]
            for side in (truth, pred)
        ]
        missing = math.inf if any(runs) else math.nan
        return [max(*own, self.shortest) if own else missing for own in runs]
