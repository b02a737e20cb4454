"""Exact, fast scores for semantic segmentation."""

from segscore.confusion import ConfusionMatrix, load, score
from segscore.files.evaluate import evaluate
from segscore.labels.presets import preset
from segscore.labels.scheme import Labels
from segscore.scoring.comparison import compare
from segscore.scoring.scores import Scores
from segscore.support.threads import set_num_threads

__version__ = "0.1.0"

__all__ = [
    "ConfusionMatrix",
    "Labels",
    "Scores",
    "compare",
    "evaluate",
    "load",
    "preset",
    "score",
    "set_num_threads",
]
