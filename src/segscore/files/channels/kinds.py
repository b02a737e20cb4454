"""Which kinds of table the keywords of `evaluate` ask for, and the options that each kind cannot take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from segscore.backends.form import Kind
from segscore.files.options import is_auto
from segscore.files.pairing.structures import sides_with_structures
from segscore.labels.arguments import one_or_many
from segscore.measures import MEASURES
from segscore.scoring.availability import require_one_class_per_pixel
from segscore.scoring.names import ScoreName, by_kind
from segscore.support.errors import InputError, Remedy

# The options that need one class per pixel, with what they stand for; and those that need masks at least.
_OF_LABEL_MAPS = {"instances": "ids of objects", "errors": "error maps", "images": "pictures"}
OF_MEASURES = sorted({"measures", "spacing", *(name for kind in MEASURES.values() for name in kind._OPTIONS)})


def kind_of(given: Mapping[str, Any]) -> Kind:
    """What some keywords ask to be counted. Raises if their scores need several kinds of counts."""
    names = by_kind(one_or_many(given.get("scores") or ()))
    if len(names) > 1:
        first, second, *_ = (own[0] for own in names.values())
        raise ValueError(
            f"{first} and {second} come from different counts; ask for each in a call of its own"
        )
    kind: Kind = next(iter(names), "matrix")
    may_overlap = given.get("multilabel") or sides_with_structures(given)
    return "channels" if kind == "matrix" and may_overlap else kind


def one_for_each_table(given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The keywords of a run for each kind of table that the scores need. Masks come first.

    A threshold asks for masks too.
    """
    names = by_kind(given["scores"])
    of_masks = names.pop("matrix", [])
    if names and not of_masks and given["threshold"] is None:
        return [{**given, "scores": own} for own in names.values()]
    soft = {**given, **dict.fromkeys([*OF_MEASURES, "errors", "images"])}
    return [{**given, "scores": of_masks}, *({**soft, "scores": own} for own in names.values())]


def refuse_other_options(kind: Kind, given: Mapping[str, Any]) -> None:
    """Raise for an option that a run of channels would have to pass over."""
    what = "masks that may overlap" if kind == "channels" else "soft predictions"
    refused = _OF_LABEL_MAPS | ({} if kind == "channels" else dict.fromkeys(OF_MEASURES, "measures"))
    for name, words in refused.items():
        value = given.get(name)
        if not (value is None or value is False or (name == "measures" and not value)):
            raise InputError(f"there are no {words} for {what}", [Remedy("", {name: None})])
    for name in one_or_many(given["scores"] or ()) if kind == "channels" else ():
        require_one_class_per_pixel(ScoreName.parse(name).score, of_channels=True)
    if kind != "channels" and is_auto(given["classes"]):
        raise ValueError("classes cannot be found among soft predictions; give their number or their names")
