"""Scores of objects. All are read from the `overlaps` of a sample's true and predicted objects.

| step                                                      | where        |
|-----------------------------------------------------------|--------------|
| count the pixels of each pair of ids, run by run          | `tally`      |
| or number the connected components of each class's runs   | `components` |
| make the sparse table of true by predicted objects        | `overlaps`   |
| match them one to one, and tell how the others failed     | `matching`   |

Each measure has a module of its own, and `datasets` has the settings of the presets.
"""

from segscore.measures.objects.detection import Objects
from segscore.measures.objects.instance_iou import InstanceIoU
from segscore.measures.objects.lesions import Lesions
from segscore.measures.objects.panoptic import Panoptic

__all__ = ["InstanceIoU", "Lesions", "Objects", "Panoptic"]
