"""Sorting samples into subsets, such as cities or sites, or into clusters, such as patients."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from segscore.storage.columns import COUNTS
from segscore.storage.sample_ids import SampleId
from segscore.storage.sample_log import Samples
from segscore.support.errors import abridge

# From a sample's id to its subset; or a regular expression, whose match in its path or id is its subset.
By: TypeAlias = Mapping[Any, Hashable] | Callable[[Any], Hashable] | str | re.Pattern[str]


def subsets_of(samples: Samples, by: By) -> dict[Hashable, Samples]:
    """The samples on the host by subset, in order. A subset without a scored pixel is left out."""
    found = {key: samples.chosen(places) for key, places in places_by(samples.ids, samples.paths, by).items()}
    return {key: each for key, each in found.items() if any(np.any(block[COUNTS]) for block in each.blocks)}


def places_by(ids: Sequence[SampleId], paths: Mapping[Any, str], by: By) -> dict[Hashable, list[int]]:
    """For each subset, the places of its samples among the `ids`."""
    if None in ids:
        raise ValueError("subsets go by the samples' ids, and some have none; pass ids= to every update")
    if isinstance(by, str | re.Pattern):
        match, texts = matcher(by), {each: paths.get(each, str(each)) for each in ids}
        by = {each: match(text) or match(each) for each, text in texts.items()}
        if unmatched := [texts[each] for each, key in by.items() if key is None]:
            raise ValueError(
                f"these samples are in no subset, since nothing in them matches: {abridge(unmatched)}"
            )
    places: dict[Any, list[int]] = {}
    for place, key in enumerate(keys_of(ids, by, "subset")):
        places.setdefault(key, []).append(place)
    with suppress(TypeError):  # Keys that cannot be sorted stay in the order of their first samples.
        return dict(sorted(places.items()))
    return places


def matcher(expression: str | re.Pattern[str]) -> Callable[[object], str | None]:
    """The function that gives an expression's first match in a text, or its first group if it has one."""
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise ValueError(f"{expression!r} is no regular expression: {error}") from None

    def matched(text: object) -> str | None:
        match = pattern.search(str(text))
        return None if match is None else match[min(pattern.groups, 1)]

    return matched


def keys_of(ids: Sequence[SampleId], rule: Any, noun: str) -> list[Hashable]:
    """What a dict or a function gives for each id. `noun` is "subset" or "cluster"."""
    if not callable(rule) and not isinstance(rule, Mapping):
        raise TypeError(
            f"{noun}s must be a dict from sample id to {noun}, or a function of the id, "
            f"not a {type(rule).__name__}"
        )
    keys: list[Any] = list(map(rule.get if isinstance(rule, Mapping) else rule, ids))
    # A tensor hashes by identity, which would give each sample a key of its own.
    keys = [key.item() if hasattr(key, "item") else key for key in keys]
    if unplaced := [each for each, key in zip(ids, keys, strict=True) if key is None or key != key]:
        raise ValueError(f"these samples are in no {noun}: {abridge(unplaced)}")
    return keys
