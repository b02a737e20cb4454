"""Drop-ins for five classes of `monai.metrics`, as in MONAI 1.6. They need torch, but not MONAI."""

from segscore.support.optional import require
from segscore.support.public import export

torch = require("torch", __name__)  # First, since its error says what to install.

from segscore.compat.monai.overlap import DiceMetric, MeanIoU  # noqa: E402
from segscore.compat.monai.surface import HausdorffDistanceMetric, SurfaceDiceMetric, SurfaceDistanceMetric  # noqa: E402

__all__ = ["DiceMetric", "HausdorffDistanceMetric", "MeanIoU", "SurfaceDiceMetric", "SurfaceDistanceMetric"]
__dir__ = export(globals())
