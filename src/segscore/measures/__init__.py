"""Measures: scores that need more of a sample than the confusion matrix.

Give them to `ConfusionMatrix` or `evaluate` as `measures=`, and read them from `sample_scores()`.

>>> import segscore
>>> cm = segscore.ConfusionMatrix(2, measures=[segscore.measures.Volume()])
>>> cm.update(truth=[[0, 1, 1]], pred=[[0, 0, 1]], spacing=[0.5])
>>> cm.sample_scores().truth_volume.tolist()
[[0.5, 1.0]]
"""

from segscore.measures.boundary import Boundary
from segscore.measures.objects import InstanceIoU, Lesions, Objects, Panoptic
from segscore.measures.surface import Surface
from segscore.measures.volume import Volume
from segscore.storage.columns import Measure
from segscore.support.public import export

__all__ = ["Boundary", "InstanceIoU", "Lesions", "Objects", "Panoptic", "Surface", "Volume"]
__dir__ = export(globals())

# By the names that the catalogue and saved counts know them by.
MEASURES: dict[str, type[Measure]] = {name: globals()[name] for name in __all__}
