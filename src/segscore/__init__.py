"""Exact, fast scores for semantic segmentation."""

from segscore.backends.threads import set_num_threads
from segscore.comparison import compare
from segscore.confusion import ConfusionMatrix, load, score
from segscore.files.evaluate import evaluate
from segscore.labels import Labels
from segscore.presets import preset
from segscore.scores import Scores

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
