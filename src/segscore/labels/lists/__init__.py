"""Other tools' label lists. Each reader turns one into the tables that a TOML scheme would hold."""

from __future__ import annotations

import json
from typing import Any

from segscore.labels.lists import cvat, huggingface, nnunet, table
from segscore.labels.lists.entries import LabelList, is_whole


def read_list(text: str, extension: str) -> LabelList:
    """The list in a file's text. The content tells its kind, since people rename such files."""
    if extension == ".json" or text.lstrip().startswith("{"):
        return _from_json(text)
    return cvat.read(text) if cvat.is_labelmap(text) else table.read(text)


def _from_json(text: str) -> LabelList:
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if isinstance(data, dict):
        if "id2label" in data:
            return huggingface.read(data)
        if "labels" in data:
            return nnunet.read(data)
        if data and all(map(is_whole, data)):
            return huggingface.read({"id2label": data})
    raise ValueError(
        'it has neither "labels", as nnU-Net\'s dataset.json has, nor "id2label", as a Hugging Face config '
        'has, and is no object such as {"0": "background", "1": "road"}'
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. Of a key that was typed twice, the first value would be lost unseen."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise ValueError(f"the key {key!r} is there twice, as {found[key]!r} and {value!r}")
    return found
