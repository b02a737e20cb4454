"""`Boundary`: its settings, and the width of its bands."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from segscore.backends.sample import Batch
from segscore.storage.columns import ColumnKind, Measure, Region

_TOTALS = "band_hits", "band_truth", "band_pred"


@dataclass(frozen=True)
class Boundary(Measure):
    """Measures the Boundary IoU of each class and group in images (Cheng et al. 2021).

    It gives `Scores` and `SampleScores` the score `boundary_iou`: the IoU of the two inputs' bands. A class's
    band is its pixels that lie within d pixels, along both axes, of another label or of the image's edge.
    Truth that is not scored is another label to its neighbours, and counts on neither side.

    Parameters
    ----------
    ratio : float
        d as a share of each image's diagonal. It is rounded, and is at least 1.
    width : int, optional
        d in pixels, in place of `ratio`.

    Raises
    ------
    ValueError
        If the ratio is not between 0 and 1, or the width is below 1.

    Examples
    --------
    >>> import numpy as np, segscore
    >>> truth, pred = np.zeros((2, 1, 8, 10), int)
    >>> truth[0, 1:7, 1:6], pred[0, 1:7, 2:7] = 1, 1
    >>> cm = segscore.ConfusionMatrix(2, measures=[Boundary(width=1)])
    >>> cm.update(truth=truth, pred=pred)
    >>> cm.scores().boundary_iou.round(3).tolist()
    [0.64, 0.286]
    """

    ratio: float = 0.02
    width: int | None = None

    _COLUMNS: ClassVar[Mapping[str, ColumnKind]] = {
        **dict.fromkeys(_TOTALS, "total"),
        "band_width": "setting",
    }
    _USES_SPACING: ClassVar[bool] = False
    _OPTIONS: ClassVar[Mapping[str, str]] = {"band": "ratio"}

    def __post_init__(self) -> None:
        if not (isinstance(self.ratio, Real) and 0 < self.ratio < 1):
            raise ValueError(f"a band's ratio is a share of the diagonal, such as 0.02, not {self.ratio!r}")
        object.__setattr__(self, "ratio", float(self.ratio))
        if self.width is not None:
            if not hasattr(self.width, "__index__") or self.width < 1:
                raise ValueError(f"a band's width is a whole number of pixels from 1, not {self.width!r}")
            object.__setattr__(self, "width", operator.index(self.width))

    def __call__(self, batch: Batch, regions: Sequence[Region]) -> dict[str, Any]:
        from segscore.measures.boundary.bands import band_counts  # Loads Numba.

        shape = [batch.shape[axis] for axis in batch.order]
        while len(shape) > 2 and 1 in shape:
            shape.remove(1)
        if len(shape) != 2:
            is_volume = len(shape) > 2
            hint = "for volumes there is the NSD" if is_volume else "axis 0 of an update holds the samples"
            cause = f"Boundary IoU is that of images, but a sample has the shape {batch.shape}"
            raise ValueError(f"{cause}; {hint}")
        width = self.width or max(1, round(self.ratio * math.hypot(*shape)))
        counts = band_counts(batch, shape[0], shape[1], width, tuple(regions))
        return {**dict(zip(_TOTALS, counts, strict=True)), "band_width": width}
