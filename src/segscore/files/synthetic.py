"""Generated street-like masks, for the demo, the tests and the benchmarks.

At 2048x1024 they match real Cityscapes truth and predictions where it matters for speed: the pair of
labels changes about every 73 pixels along a row, and about 13% of the truth is void.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

VOID = 255


def void_for(classes: int) -> int:
    """The value of void pixels: 255, or 32,767 where 255 is a class."""
    return VOID if classes <= VOID else 2**15 - 1


def scene(
    shape: tuple[int, int] = (1024, 2048), classes: int = 19, *, seed: int = 0, dtype: DTypeLike | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A truth and a prediction of it, with regions, thin poles, ragged borders and some wrong objects.

    Both are of `shape`, (height, width). The same `seed` gives the same scene.

    >>> truth, pred = scene((64, 64), 5, seed=1)
    >>> truth.shape, truth.dtype.name, int(pred.max()) < 5
    ((64, 64), 'uint8', True)
    """
    height, width = shape
    rng = np.random.default_rng(seed)
    truth, pred = np.empty((2, height, width), dtype or (np.uint8 if classes <= VOID else np.int16))
    popularity = 1 / np.arange(1, classes + 1)

    def paint(top: int, bottom: int, centre: float, half: NDArray[Any], void: bool) -> None:
        """Draw one object on both. `half`, (bottom - top,), is half its width in each row."""
        label, guess = rng.choice(classes, 2, p=popularity / popularity.sum())
        guess = guess if rng.random() < 0.08 else label
        label = void_for(classes) if void else label
        for image, value, roughness in ((truth, label, 0.5), (pred, guess, 0.7)):
            wander = np.cumsum(rng.normal(0, roughness, (2, bottom - top)), axis=1)
            left, right = centre + wander + [-half, half]
            first, last = max(int(left.min()), 0), min(int(right.max()) + 1, width)
            columns = np.arange(first, last)
            inside = (columns >= left[:, None]) & (columns < right[:, None])
            image[top:bottom, first : first + len(columns)][inside] = value

    truth[:] = pred[:] = 0
    for band in range(1, 4):
        top = int(height * (band + rng.uniform(-0.4, 0.4)) / 4)
        truth[top:] = pred[min(top + int(rng.integers(3)), height - 1) :] = rng.integers(min(classes, 6))
    for k in range(max(3, round(width / 2048 * 66))):
        pole = k % 3 == 2
        rows = max(1, int(height * rng.uniform(0.08, 0.45)))
        top = int(rng.integers(height - rows + 1))
        outline = np.ones(rows) if pole else np.sqrt(1 - np.linspace(-0.95, 0.95, rows) ** 2)
        half = outline * (rng.uniform(2, 7) if pole else min(rng.uniform(15, 220), width / 3))
        paint(top, top + rows, rng.uniform(0, width), half, void=rng.random() < 0.10)
    truth[height - int(height * 0.075) :] = void_for(classes)  # The car's own bonnet.
    return truth, pred
