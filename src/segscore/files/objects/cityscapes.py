"""The file of results that cityscapesScripts writes for semantic labelling."""

from __future__ import annotations

import json
from collections.abc import Mapping
from math import nan
from typing import Any

import numpy as np

from segscore.confusion import ConfusionMatrix
from segscore.files.objects.choices import ObjectIds
from segscore.files.options import FileOptions
from segscore.labels.scheme import Labels
from segscore.measures.objects.datasets import cityscapes_numbers

# The raw ids that are not scored.
_VOID = {
    0: "unlabeled",
    1: "ego vehicle",
    2: "rectification border",
    3: "out of roi",
    4: "static",
    5: "dynamic",
    6: "ground",
    9: "parking",
    10: "rail track",
    14: "guard rail",
    15: "bridge",
    16: "tunnel",
    18: "polegroup",
    29: "caravan",
    30: "trailer",
}


def with_raw_classes(options: FileOptions) -> FileOptions:
    """The options for the script's matrix, which has a class for each raw id. Other void is "unlabeled"."""
    labels, raw_of = options.labels, _raw_ids()

    def raw(side: str) -> dict[int, int]:
        is_raw = getattr(labels, f"{side}_ids") == "raw"
        stored: Mapping[int, int | None] = getattr(labels, f"{side}_map")
        return {value: max(value, 0) if is_raw else raw_of.get(index, 0) for value, index in stored.items()}

    names = _VOID | {raw_of[index]: name for index, name in enumerate(labels.names)}
    colors: dict[int, list[Any]] = {}
    for color, index in labels.colors.items():
        colors.setdefault(raw_of.get(index, 0), []).append(color)
    scheme = Labels([names[k] for k in sorted(names)], (), raw("truth"), raw("pred"), colors=colors)
    no_ids = ObjectIds("cityscapes", (), pred_has_indices=labels.pred_ids == "index")
    return options.without_measures()._replace(labels=scheme, object_ids=no_ids)


def _raw_ids() -> dict[int | None, int]:
    """The raw id of each class."""
    return {index: raw for raw, index in cityscapes_numbers().values()}


def results(counts: ConfusionMatrix, raw: ConfusionMatrix) -> bytes:
    """From a run's counts, and the same files counted `with_raw_classes`. The script too writes NaN."""
    scores, names, matrix = counts.scores("skip"), raw.labels.names, np.array(raw.matrix)
    matrix[:, 0] += np.asarray(raw.missed)
    data: dict[str, Any] = {
        "confMatrix": matrix.tolist(),
        "labels": {name: index for index, name in enumerate(names)},
        "priors": dict(zip(names, (matrix.sum(axis=1) / matrix.sum()).tolist(), strict=True)),
    }
    levels = ("class", "Classes", scores, _VOID.values()), ("category", "Categories", scores.groups, ["void"])
    for level, plural, found, void in levels:
        for kind, each, mean in (("", found.iou, found.miou), ("Inst", found.iiou, found.mean_iiou)):
            by_name = dict(zip(found.names, np.asarray(each).tolist(), strict=True))
            data[f"{level}{kind}Scores"] = dict.fromkeys(void, nan) | by_name
            data[f"averageScore{kind}{plural}"] = mean
    return json.dumps(data, sort_keys=True, indent=4).encode()
