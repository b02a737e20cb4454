"""One segscore score as a `torchmetrics.Metric`.

| job                                                           | where         |
|---------------------------------------------------------------|---------------|
| the metric's options, `update` and `compute`                  | `metric`      |
| a batch of tensors into the accumulator that the score needs  | `reader`      |
| a score, by its name, out of that accumulator                 | `named_score` |
| `forward`, `reset`, `sync` and checkpoints, around the state  | `base`        |
| the items of that state, and each sample once among them      | `parts`       |
"""

from segscore.support.optional import require
from segscore.support.public import export

# First, since their errors say what to install.
torchmetrics, torch = require("torchmetrics", __name__), require("torch", __name__)

from segscore.integrations.torchmetrics.metric import SegmentationScore  # noqa: E402
from segscore.integrations.torchmetrics.parts import Part  # noqa: E402

__all__ = ["SegmentationScore"]
__dir__ = export(globals())

_Part = Part  # Its name in the pickles of 0.1.0.
