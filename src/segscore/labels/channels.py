"""Classes that each have a mask of their own, and the settings that may differ between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from segscore.labels.arguments import ignored_values
from segscore.labels.scheme import Labels, as_labels

Ignored: TypeAlias = int | Iterable[int] | Mapping[Any, int | Iterable[int]] | None


def channel_labels(
    classes: int | Iterable[str] | Labels, ignore: Ignored
) -> tuple[Labels, tuple[tuple[int, ...], ...]]:
    """The scheme, and apart from it each channel's ignored values, which in a scheme would be classes."""
    labels = as_labels(classes)
    if labels.groups or labels.truth_map is not None or labels.pred_map is not None:
        raise ValueError("channels hold 0 and 1, and have no maps or groups; give the names of the classes")
    if isinstance(ignore, Mapping):
        own = per_channel(labels, ignore, ())
    else:
        own = [ignored_values(ignore)] * len(labels)
    ignored = tuple(ignored_values([*labels.ignore, *ignored_values(each)]) for each in own)
    if any(0 in each or 1 in each for each in ignored):
        raise ValueError(
            "a channel's 0 and 1 cannot be ignored; to leave a channel out of the means, use mean_over"
        )
    return labels.replace(ignore=()) if labels.ignore else labels, ignored


def per_channel(labels: Labels, given: Mapping[Any, Any], otherwise: Any) -> list[Any]:
    """A setting for each channel, from a dict by name or index."""
    by_index = {labels.index(name): value for name, value in given.items()}
    return [by_index.get(index, otherwise) for index in range(len(labels))]
