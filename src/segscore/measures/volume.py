"""The volume of each class in each sample, or its area in an image."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from segscore.backends.sample import Batch
from segscore.measures.regions import members_of
from segscore.storage.columns import ColumnKind, Measure, Region


@dataclass(frozen=True)
class Volume(Measure):
    """Measures how large each class and group is in each sample: its scored pixels times a pixel's size.

    It gives `SampleScores` the scores `truth_volume`, `pred_volume`, `volume_difference` and
    `absolute_volume_difference`. Their unit follows the spacing: mm^3 for a volume, mm^2 for an image, and
    pixels without one. Weights scale a pixel's volume, as they scale `support`. It takes no parameters.

    Examples
    --------
    >>> import numpy as np, segscore
    >>> truth, pred = np.zeros((2, 1, 4, 4, 4), int)
    >>> truth[0, :2], pred[0, :1] = 1, 1
    >>> cm = segscore.ConfusionMatrix(["background", "liver"], measures=[Volume()])
    >>> cm.update(truth=truth, pred=pred, ids=["case"], spacing=(3.0, 0.5, 0.5))
    >>> ps = cm.sample_scores()
    >>> ps.truth_volume[0, 1].item(), ps.volume_difference[0, 1].item(), ps.unit("truth_volume")
    (24.0, -12.0, 'mm^3')
    """

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]] = {"truth_volume": "sum", "pred_volume": "sum"}

    def __call__(self, batch: Batch, regions: Sequence[Region]) -> dict[str, NDArray[np.float64]]:
        sizes = np.array([[math.prod(each.lengths) * each.squareness] for each in batch.spacings])
        counts, (members, starts) = batch.counts, members_of(tuple(regions))
        sides = {"truth_volume": counts.truth, "pred_volume": counts.pred}
        return {
            name: sizes * np.add.reduceat(pixels[:, members], starts[:-1], axis=1, dtype=float)
            for name, pixels in sides.items()
        }
