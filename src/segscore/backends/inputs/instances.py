"""The ids that tell the objects of one class apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from segscore.backends.inputs.views import as_numpy, from_bfloat16, view
from segscore.support.arrays import on_host

# The true id of pixels that belong to objects which were not told apart.
CROWD = -1


class Instances(NamedTuple):
    """The ids of a batch or of a sample. Each array has the shape of the truth's pixels, or is None."""

    truth: Any = None
    pred: Any = None
    # The predicted labels as they are stored, for the one rule that tells void values apart.
    raw_pred: Any = None
    # For files: which true ids stand for `CROWD`, and whether even stuff has an id for each of its segments.
    crowds: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    are_segments: bool = False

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


def _as_numpy(name: str, given: Any) -> NDArray[Any]:
    found = view(name, given)
    if found.device != "cpu":
        found = view(name, on_host(given))
    values: NDArray[Any] = as_numpy(found)
    return from_bfloat16(values) if found.layout[0] == "bfloat16" else values
