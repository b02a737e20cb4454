"""Small runs with known answers, and simulated ones."""

import numpy as np

import segscore
from segscore.storage.accumulator import holding
from segscore.storage.columns import COUNTS
from segscore.storage.state import Snapshot, State

# Five classes, of which 3 is only predicted and 4 is in neither.
TRUTH = np.array([[[0, 0, 0, 0], [1, 1, 1, 1]], [[0, 0, 0, 0], [0, 0, 2, 2]], [[1, 1, 1, 2], [2, 2, 2, 2]]])
PRED = np.array([[[0, 0, 0, 1], [1, 1, 1, 3]], [[0, 0, 0, 0], [0, 1, 2, 0]], [[1, 1, 2, 2], [2, 2, 2, 2]]])
POLICIES = ["skip", "zero", "one", "skip-empty-truth"]
AWKWARD = ["<script>alert(1)</script>", "=1+1", "[red]", '"a,b" & $x^$', "\x1b[31mred\nline"]


def counted(classes=5, truth=TRUTH, pred=PRED, ids="abc", ignore=255, **arguments):
    counts = segscore.ConfusionMatrix(classes, ignore=ignore)
    counts.update(truth=truth, pred=pred, ids=None if ids is None else list(ids), **arguments)
    return counts


def random_masks(seed, samples=12, classes=6, pixels=(6, 7), right=0.7):
    """Each sample has its own few classes, so that many are absent from it."""
    rng = np.random.default_rng(seed)
    truth = np.stack([rng.choice(rng.choice(classes, 3), pixels) for _ in range(samples)])
    guesses = np.stack([rng.choice(rng.choice(classes, 2), pixels) for _ in range(samples)])
    return truth, np.where(rng.random(truth.shape) < right, truth, guesses)


def simulated_truth(rng, samples, classes, rarity):
    """Pixels per sample and class. Class k is in a share of about (k + 1)^-rarity of the samples."""
    present = rng.random((samples, classes)) < 0.95 * np.arange(1, classes + 1) ** -float(rarity)
    return np.rint(present * rng.lognormal(7, 0.8, present.shape)).astype(np.int64)


def simulated_rows(rng, truth, skill=0.0):
    """A model's hits, truth and predicted pixels. Some samples are harder, and rare classes are too."""
    odds = skill + rng.normal(0, 0.7, (len(truth), 1)) + np.linspace(2.2, 0.3, truth.shape[1])
    hits = rng.binomial(truth, 1 / (1 + np.exp(-rng.normal(odds, 0.8))))
    # Each miss is another class's false alarm, mostly of one that is in the sample.
    lure = np.where(truth > 0, 1.0, 0.01)
    alarms = rng.multinomial((truth - hits).sum(1), lure / lure.sum(1, keepdims=True))
    return np.hstack([hits, truth, hits + alarms])


def from_rows(rows):
    """An accumulator with these rows. Resampling does not read the matrix, so that is left empty."""
    classes = rows.shape[1] // 3
    matrix, ids = np.zeros((classes, classes), np.int64), list(range(len(rows)))
    saved = Snapshot(segscore.Labels(classes), matrix, True, ids, [{COUNTS: rows}])
    return holding(segscore.ConfusionMatrix, State.restore(saved))
