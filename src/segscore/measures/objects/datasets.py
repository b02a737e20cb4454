"""What the benchmarks behind the presets say of their objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Labels
from segscore.support.errors import InputError, Remedy

Rule: TypeAlias = Literal["coco", "cityscapes", "kitti"]

# In Cityscapes' instanceIds, an object's id is its raw class times this, plus a number. Other pixels have the
# raw class alone.
PER_CLASS = 1000
# The raw classes that are void, but that the script of Cityscapes still takes for predictions of a category.
ALSO_PREDICTED = {"vehicle": (29, 30)}


class Benchmark(NamedTuple):
    """`sizes` are the average pixels of an object, as its evaluation script lists them."""

    rule: Rule
    things: tuple[str, ...]
    sizes: Mapping[str, float] | None = None


_CITYSCAPES_SIZES = {
    "person": 3462.4756337644,
    "rider": 3930.4788056518,
    "car": 12794.0202738185,
    "truck": 27855.1264367816,
    "bus": 35732.1511111111,
    "train": 67583.7075812274,
    "motorcycle": 6298.7200839748,
    "bicycle": 4672.3249222261,
}
BENCHMARKS = {
    "cityscapes": Benchmark("cityscapes", tuple(_CITYSCAPES_SIZES), _CITYSCAPES_SIZES),
    "semantickitti": Benchmark(
        "kitti",
        ("car", "bicycle", "motorcycle", "truck", "other-vehicle", "person", "bicyclist", "motorcyclist"),
    ),
}


def benchmark_of(labels: Labels, setting: str, measure: str) -> Benchmark:
    """That of the labels' preset. Raises unless it has this setting, "things" or "sizes"."""
    found = BENCHMARKS.get(labels.preset or "")
    if found is None or getattr(found, setting) is None:
        presets = " and ".join(name for name, each in BENCHMARKS.items() if getattr(each, setting))
        raise InputError(
            f"{measure} needs its {setting}, which are known only for {presets}",
            [Remedy(f"give them, as in measures=[{measure}({setting}=...)]")],
        )
    return found


def is_cityscapes_crowd(ids: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of Cityscapes' instanceIds belong to no one object."""
    return ids < PER_CLASS


def cityscapes_classes(ids: NDArray[Any]) -> NDArray[Any]:
    """The raw classes of Cityscapes' instanceIds."""
    return np.where(ids < PER_CLASS, ids, ids // PER_CLASS) if ids.itemsize > 1 else ids


def require_one_class(noun: str, ids: NDArray[Any], codes: NDArray[Any]) -> None:
    """Raise if one of Cityscapes' instanceIds occurs with two codes."""
    classes: dict[int, int] = {}
    for each, code in zip(ids[ids >= PER_CLASS].tolist(), codes[ids >= PER_CLASS].tolist(), strict=True):
        if classes.setdefault(each, code) != code:
            raise ValueError(
                f"the object {each} of the {noun} has two classes; "
                "its ids and its labels do not belong together"
            )
