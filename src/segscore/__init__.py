"""Exact, fast scores for semantic segmentation.

Count arrays with `ConfusionMatrix`, `MultiLabel`, `Curves` or `Calibration`, and files with `evaluate`.
`segscore.compat` has drop-ins for other tools, and `segscore.integrations` has adapters for training loops.
"""

import numpy  # noqa: F401 - first, since NumPy takes 12 ms longer to load from deep in a chain of imports

from segscore import measures, old_pickles
from segscore.calibration import Calibration
from segscore.confusion import ConfusionMatrix, score
from segscore.curves import Curves
from segscore.files.evaluate import evaluate
from segscore.labels.presets import preset
from segscore.labels.scheme import Labels
from segscore.loading import load
from segscore.multilabel import MultiLabel
from segscore.scoring.resampling.paired_test import compare
from segscore.scoring.resampling.ranking import table
from segscore.scoring.results.calibration_scores import CalibrationScores
from segscore.scoring.results.class_scores import ClassScores
from segscore.scoring.results.comparison import ClassChange, Comparison
from segscore.scoring.results.curve_scores import CurveScores
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import Scores
from segscore.scoring.results.table import Table
from segscore.support.arrays import Array
from segscore.support.errors import InputError
from segscore.support.public import export
from segscore.support.threads import set_num_threads
from segscore.support.version import VERSION

__version__ = VERSION

__all__ = [
    "Array",
    "Calibration",
    "CalibrationScores",
    "ClassChange",
    "ClassScores",
    "Comparison",
    "ConfusionMatrix",
    "CurveScores",
    "Curves",
    "InputError",
    "Labels",
    "MultiLabel",
    "SampleScores",
    "Scores",
    "Table",
    "compare",
    "evaluate",
    "load",
    "measures",
    "preset",
    "score",
    "set_num_threads",
    "table",
]
__dir__ = export(globals())

old_pickles.restore_names()
