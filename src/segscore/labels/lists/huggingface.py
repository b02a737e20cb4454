"""The `id2label` of a Hugging Face model's config.json."""

from __future__ import annotations

from typing import Any

from segscore.labels.lists.entries import (
    Entry,
    LabelList,
    as_id,
    named_apart,
    numbered_entries,
    scheme_of,
    void_entries,
)

# What SegFormer and most others, UperNet, and Mask2Former call the value that their loss leaves out.
_IGNORE_KEYS = ("semantic_loss_ignore_index", "loss_ignore_index", "ignore_value")


def read(config: dict[str, Any]) -> LabelList:
    """Every entry stays a class, even an ignored one, since each is a channel of the model's logits."""
    entries = numbered_entries("id2label", config["id2label"])
    ignored = {as_id(config[key]) for key in _IGNORE_KEYS if config.get(key) is not None}
    channels = {each.id for each in entries}
    ignored |= {each.id for each in void_entries([each for each in entries if each.id not in ignored])}
    # An entry such as "255": "void" names a value, and is no channel.
    kept = {value for value in ignored & channels if 0 <= value < len(entries)}
    classes = [each for each in entries if each.id not in ignored - kept]
    void = [Entry(value, "void") for value in sorted(ignored - kept)]
    return LabelList(scheme_of(named_apart(classes), void), sorted(kept))
