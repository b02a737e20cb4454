"""What the benchmarks behind the presets say of their objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.labels.presets import built_in
from segscore.labels.scheme import Labels
from segscore.storage.columns import Region
from segscore.support.errors import InputError, Remedy

if TYPE_CHECKING:
    from segscore.measures.objects.overlaps import Cells

Rule: TypeAlias = Literal["coco", "cityscapes", "kitti"]

# In Cityscapes' instanceIds, an object's id is its raw class times this, plus a number. Other pixels have the
# raw class alone.
PER_CLASS = 1000
# The raw classes that are void, but that the script of Cityscapes still takes for predictions of a category.
ALSO_PREDICTED = {"vehicle": (29, 30)}


class Benchmark(NamedTuple):
    """A benchmark's objects. `sizes` are each thing's average pixels, as its evaluation script lists them."""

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
    """The benchmark of the labels' preset. Raises unless it has this setting, "things" or "sizes"."""
    found = BENCHMARKS.get(labels.preset or "")
    if found is None or getattr(found, setting) is None:
        presets = " and ".join(name for name, each in BENCHMARKS.items() if getattr(each, setting))
        raise InputError(
            f"{measure} needs its {setting}, which are known only for {presets}",
            [Remedy(f"give them, as in measures=[{measure}({setting}=...)]")],
        )
    return found


def rule_of(labels: Labels) -> Rule:
    """The panoptic rule of the labels' preset, or else COCO's."""
    found = BENCHMARKS.get(labels.preset or "")
    return found.rule if found else "coco"


@cache
def cityscapes_numbers() -> dict[str, tuple[int, int]]:
    """The raw id and the index of each class. instanceIds use the first, and instanceTrainIds the second."""
    labels = built_in("cityscapes").raw
    stored = labels.truth_map or {}
    return {labels.names[index]: (raw, index) for raw, index in stored.items() if index is not None}


def is_cityscapes_crowd(ids: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of Cityscapes' instanceIds belong to no one object."""
    return ids < PER_CLASS


def cityscapes_classes(ids: NDArray[Any]) -> NDArray[Any]:
    """The raw classes of Cityscapes' instanceIds, or the indices of its instanceTrainIds."""
    return np.where(ids < PER_CLASS, ids, ids // PER_CLASS) if ids.itemsize > 1 else ids


def require_cityscapes_ids(scored: Cells, regions: Sequence[Region]) -> None:
    """Raise if a true id has two codes in a sample, or a small one would be taken for a crowd."""
    classes: dict[tuple[int, int], int] = {}
    things = {each.classes[0]: each.name for each in regions if each.name in _CITYSCAPES_SIZES}
    columns = scored.samples, scored.truth_ids, scored.truth_codes
    for sample, each, code in sorted(set(zip(*(column.tolist() for column in columns), strict=True))):
        if each >= PER_CLASS and classes.setdefault((sample, each), code) != code:
            raise ValueError(
                f"the object {each} of the truth has two classes; "
                "its ids and its labels do not belong together"
            )
        if 0 < each < PER_CLASS and code in things and each not in cityscapes_numbers()[things[code]]:
            raise InputError(
                f"an object of {things[code]!r} has the id {each}, but under Cityscapes' rule a true id is "
                f"{PER_CLASS} times the class plus a number, or for a crowd the class alone",
                [Remedy("for ids of any other kind, give the measure rule='coco'")],
            )
