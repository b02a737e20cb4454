"""The dataset.json of nnU-Net, and of the Medical Segmentation Decathlon."""

from __future__ import annotations

from typing import Any

from segscore.labels.lists.entries import (
    Entry,
    LabelList,
    as_id,
    is_whole,
    named_apart,
    numbered_entries,
    scheme_of,
)


def read(dataset: dict[str, Any]) -> LabelList:
    """As in nnU-Net, 0 is the background and is in no mean, and only the label named "ignore" is void."""
    labels = _labels(dataset["labels"])
    void = [Entry(value, "ignore") for value in labels.pop("ignore", [])]
    has_regions = any(len(ids) > 1 for ids in labels.values())
    regions = {name: ids for name, ids in labels.items() if has_regions and set(ids) != {0}}
    if has_regions:
        entries = _parts_of_regions(labels, _painted_ids(dataset, len(regions)))
    else:
        entries = [Entry(ids[0], name) for name, ids in labels.items()]
    if all(each.id for each in (*entries, *void)):
        entries.append(Entry(0, "background"))
    entries = named_apart(entries)
    name_of = {each.id: each.name for each in entries}
    scheme = scheme_of(
        entries,
        void,
        groups={name: [name_of[value] for value in ids] for name, ids in regions.items()},
        mean_over=[each.name for each in entries if each.id],
        pred_ids="raw",
        # The ending tells predictions from the probabilities that nnU-Net saves beside them.
        files={"pred_suffix": dataset.get("file_ending") or [], "skip_folders": ["imagesTr", "imagesTs"]},
    )
    return LabelList(scheme)


def _labels(given: Any) -> dict[str, list[int]]:
    """The ids of each label. Version 2 leads from names to ids, and version 1 from ids to names."""
    if not isinstance(given, dict):
        raise ValueError('labels must lead from names to ids, as in {"background": 0, "liver": 1}')
    if all(is_whole(key) and isinstance(value, str) for key, value in given.items()):
        return {each.name: [each.id] for each in named_apart(numbered_entries("labels", given))}
    return {name: _ids(f"the label {name!r}", ids) for name, ids in given.items()}


def _ids(what: str, given: Any) -> list[int]:
    values = given if isinstance(given, list) else [given]
    if not values or not all(map(is_whole, values)):
        raise ValueError(f"{what} must be an id or a list of ids, not {given!r}")
    return [as_id(value) for value in values]


def _painted_ids(dataset: dict[str, Any], regions: int) -> list[int]:
    """The id that a prediction holds for each region."""
    if dataset.get("regions_class_order") is None:
        return []
    order = _ids("regions_class_order", dataset["regions_class_order"])
    if len(order) != regions:
        raise ValueError(f"regions_class_order has {len(order)} ids for {regions} regions")
    return order


def _parts_of_regions(labels: dict[str, list[int]], painted: list[int]) -> list[Entry]:
    """A class for each id, named after the smallest region that holds it."""
    names = {value: f"label {value}" for value in painted}
    for name, ids in sorted(labels.items(), key=lambda each: -len(set(each[1]))):
        # A part must not have the name of the whole, or its score would pass for the region's.
        names |= dict.fromkeys(ids, name if len(set(ids)) == 1 else f"rest of {name}")
    return [Entry(value, name) for value, name in names.items()]
