"""Exact, fast scores for semantic segmentation."""

from segscore.backends.threads import set_num_threads
from segscore.comparison import compare
from segscore.confusion import ConfusionMatrix, load, score
from segscore.labels import Labels
from segscore.scores import Scores

__version__ = "0.1.0"

__all__ = ["ConfusionMatrix", "Labels", "Scores", "compare", "load", "score", "set_num_threads"]
