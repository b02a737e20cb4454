"""The ids that tell the objects of one class apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.backends.inputs.views import numpy_values, view
from segscore.support.arrays import on_host
from segscore.support.errors import InputError, Remedy

# The true id of pixels that belong to objects which were not told apart.
CROWD = -1
# No image is this many times as wide as it is high, and a batch of point clouds mostly is.
_WIDEST_IMAGE = 32
# To tell the two apart, about so many pixels are compared with the next row, as it lies and in a few turns.
_COMPARED_PIXELS, _TURNS = 1 << 24, 7


class Instances(NamedTuple):
    """The ids of a batch or of a sample. Each array has the shape of the truth's pixels, or is None."""

    truth: Any = None
    pred: Any = None
    # The predicted labels as they are stored, for the one rule that tells void values apart.
    raw_pred: Any = None
    # For files: which true ids stand for `CROWD`, and whether even stuff has an id for each of its segments.
    crowds: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    are_segments: bool = False
    # For files: the only classes whose ids are objects, if they say.
    things: tuple[int, ...] | None = None

    def mapped(self, function: Callable[[str, Any], Any]) -> Instances:
        """With a function of its name applied to each array."""
        names = "truth_instances", "pred_instances", "pred"
        truth, pred, raw = (
            each if each is None else function(name, each) for name, each in zip(names, self, strict=False)
        )
        return self._replace(truth=truth, pred=pred, raw_pred=raw)

    def on_host(self, shape: Sequence[int]) -> Instances:
        """As NumPy arrays of this shape, from which they may differ in axes of length 1."""
        return self.mapped(lambda name, given: fitted(name, _as_numpy(name, given), shape))


def fitted(name: str, ids: Any, shape: Sequence[int]) -> Any:
    """An array of NumPy or Dask in the shape of the truth's pixels. Raises if it has other pixels."""
    if [length for length in ids.shape if length != 1] != [length for length in shape if length != 1]:
        raise ValueError(f"{name} has the shape {ids.shape}, but the pixels of the truth have {tuple(shape)}")
    return ids.reshape(shape)


def refuse_a_bare_image(truth: Any, instances: Instances | None) -> None:
    """Raise if the nameless samples of an update look like the rows of one image.

    Point clouds have two axes too. But they have no components, and their objects do not go on from one row
    into the next. A list of arrays is a list of samples.
    """
    if isinstance(truth, list | tuple) and truth and hasattr(truth[0], "shape"):
        return
    shape = tuple(truth.shape if hasattr(truth, "shape") else np.shape(truth))
    if len(shape) != 2 or min(shape) < 2:
        return
    if instances:
        given = {"truth_instances": instances.truth, "pred_instances": instances.pred}
        if view("truth", truth).device == "cpu":  # Stuff has no ids. On a GPU, only ids need be copyable.
            given["truth"] = truth
        arrays = ((name, each) for name, each in given.items() if each is not None)
        if shape[1] > _WIDEST_IMAGE * shape[0] or not any(_rows_go_on(*each, shape) for each in arrays):
            return
    raise InputError(
        f"the truth has the shape {shape} and looks like one image, but axis 0 holds the samples",
        [
            Remedy("give each input that axis, as in truth[None]"),
            Remedy("if each row is a sample, such as a point cloud, name them with ids="),
        ],
    )


def _rows_go_on(name: str, given: Any, shape: tuple[int, ...]) -> bool:
    """Whether each row is clearly more like the next than like that turned sideways."""
    height, width = shape
    if getattr(given, "shape", None) != shape or not hasattr(given, "__getitem__"):
        given = fitted(name, _as_numpy(name, given), shape)
    step = height * width // _COMPARED_PIXELS + 1
    rows, below = _as_numpy(name, given[:-1:step]), _as_numpy(name, given[1::step])
    shifts = {width * turn // (_TURNS + 1) for turn in range(1, _TURNS + 1)} - {0}
    by_chance = np.mean([np.count_nonzero(rows != np.roll(below, shift, axis=1)) for shift in shifts])
    return bool(np.count_nonzero(rows != below) < 0.75 * by_chance)


def _as_numpy(name: str, given: Any) -> NDArray[Any]:
    found = view(name, given)
    if found.library == "numpy" and found.owner is given:
        return np.asarray(given)
    if found.device != "cpu":
        found = view(name, on_host(given))
    return numpy_values(found)
