"""Lists of images of different sizes, split into batches of one sample each.

A list stands for axis 0 of a batch, so `axis=1` is the first axis of an item. Beside it, an input may be one
array with an entry per item, and a weight may be one number. Nothing is copied, on any device.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from segscore.backends.inputs.spacing import checked_steps, steps_per_sample
from segscore.backends.inputs.views import is_xarray, view
from segscore.support.arrays import is_instance

LISTS = (list, tuple)


def split(inputs: Mapping[str, Any], ids: int | None = None) -> list[dict[str, Any]] | None:
    """For each sample, the inputs by name, as a batch of one. An input that is None stays None.

    Returns None if each input is one array, as nested lists of numbers are, and any list that NumPy can
    stack. `ids` is the number of the samples' names, if they have any.
    """
    leader = next((name for name, given in inputs.items() if _cannot_be_stacked(name, given)), None)
    if leader is None and _weighs_whole_images(inputs.get("weights"), inputs["truth"]):
        leader = "truth"
    if leader is None:
        return None
    count = len(inputs[leader])
    if ids not in (None, count):
        raise ValueError(f"{leader} is a list of {count} samples, but there are {ids} ids; give one per item")
    columns = [_batches_of_one(name, given, leader, count) for name, given in inputs.items()]
    return [dict(zip(inputs, row, strict=True)) for row in zip(*columns, strict=True)]


def split_spacing(given: Any, count: int) -> list[Any]:
    """The `spacing=` of each of `count` samples, from one for all of them or one for each."""
    if given is None:
        return [None] * count
    return list(steps_per_sample(checked_steps(given), count))


def _cannot_be_stacked(name: str, given: Any) -> bool:
    """Whether an input is a list of arrays of which NumPy cannot make one."""
    if not (isinstance(given, LISTS) and given and _is_image(given[0])):
        return False
    views = [view(name, item) for item in given if item is not None]
    if len(views) < len(given) or len({tuple(each.layout[1]) for each in views}) > 1:
        return True
    return any(each.device.startswith("cuda") or _is_only_for_torch(each.owner) for each in views)


def _weighs_whole_images(weights: Any, truth: Any) -> bool:
    """Whether a list of images, which may happen to be of one size, has a number or None for a weight."""
    if not (isinstance(weights, LISTS) and isinstance(truth, LISTS) and weights and truth):
        return False
    return _is_image(truth[0]) and np.ndim(truth[0]) > 1 and (weights[0] is None or not np.ndim(weights[0]))


def _is_image(item: Any) -> bool:
    """Whether an item is an array with some axis, or becomes one, as Pillow's images do."""
    return len(item.shape) > 0 if hasattr(item, "shape") else hasattr(item, "__array_interface__")


def _is_only_for_torch(array: Any) -> bool:
    """Whether this is a tensor that refuses to become a NumPy array."""
    return is_instance(array, "torch", "Tensor") and (array.requires_grad or "bfloat16" in str(array.dtype))


def _batches_of_one(name: str, given: Any, leader: str, count: int) -> Iterable[Any]:
    """One input's share of each sample. `leader` names a list of `count` items."""
    if given is None:
        return [None] * count
    is_list = isinstance(given, LISTS)
    given = given if is_list else _sliceable(name, given)
    length = len(given) if is_list else given.shape[0] if len(given.shape) else None
    if name == "weights" and length is None:
        return [given] * count
    if length != count and not (name == "weights" and length == 1 and not is_list):
        found = f"has {length}" if is_list else f"has the shape {tuple(given.shape)}"
        raise ValueError(
            f"{leader} is a list of {count} samples, but {name} {found}; "
            "give a list of as many items, or an array with as many entries along axis 0"
        )
    if is_list:
        return [_with_leading_axis(name, item) for item in given]
    return [given[k : k + 1, ...] for k in range(count)] if length == count else [given] * count


def _with_leading_axis(name: str, item: Any) -> Any:
    """An item as a batch of one. A weight may be a number or None, which need no axis."""
    if item is None and name == "weights":
        return None
    array = _sliceable(name, item)
    if name == "weights" and not len(array.shape):
        return array
    if is_xarray(array):  # It keeps its coordinates, which must agree with those of the other inputs.
        return array.expand_dims("_sample") if hasattr(array, "coords") else array.data[None]
    return array[None, ...]


def _sliceable(name: str, given: Any) -> Any:
    """The input as an array that can be indexed, on the device where it lies."""
    found = view(name, given)
    if found.device == "chunks":
        raise ValueError(f"{name} is in chunks, and cannot go with a list; pass the samples one by one")
    if found.device == "cpu" and not (is_xarray(given) or found.layout[0] == "bfloat16"):
        return found.owner
    if not hasattr(given, "__getitem__"):
        raise TypeError(f"{name} is on {found.device} and cannot be indexed; wrap it with cupy.from_dlpack")
    return given
