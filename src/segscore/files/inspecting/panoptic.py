"""COCO panoptic JSON files, which name their classes and their masks, and so leave nothing to guess."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from segscore.files.inspecting.guess import FOR_MISSING, Guess
from segscore.files.objects.coco import PanopticSet, is_json, read_set
from segscore.files.objects.pairs import find_samples
from segscore.files.options import check_options
from segscore.files.pairing.pairs import Pairing
from segscore.labels.scheme import NOUNS, SIDES


class JsonFiles(NamedTuple):
    """The JSON file of each side that was given, and what they say."""

    roots: Mapping[str, str]
    content: PanopticSet

    def paired(self) -> tuple[Pairing, list[Guess]]:
        """The images of both, and the ways to score them. Raises if a PNG is not there."""
        given = {"pred": self.roots["truth"], **self.roots, "missing": "empty"}
        pairing = find_samples(check_options(None, self.content), given, self.content)
        for pair in pairing.pairs:
            for side in SIDES:
                if not Path(pair.path(side)).is_file():
                    raise ValueError(f"the {NOUNS[side]} {pair.path(side)} does not exist")
        if any(pair.is_missing for pair in pairing.pairs):
            return pairing, list(FOR_MISSING)
        return pairing, [Guess({})]


def json_files(roots: Mapping[str, str]) -> JsonFiles | None:
    """The files that were named, or those that belong to the folders. Raises only for the former."""
    is_named = any(map(is_json, roots.values()))
    found = {side: _json_of(root) for side, root in roots.items()}
    try:
        content = read_set({"pred": found["truth"], **found})
    except ValueError:
        if is_named:
            raise
        return None  # Many things lie beside a folder, or in it, as JSON.
    return content and JsonFiles(found, content)


def _json_of(root: str) -> str:
    """The JSON that has the name of a folder of masks, or of the one such folder in it; or else the root."""
    if not Path(root).is_dir():
        return root
    if Path(beside := f"{os.path.normpath(root)}.json").is_file():
        return beside
    inside = [path for path in Path(root).glob("*.json") if path.with_suffix("").is_dir()]
    return str(inside[0]) if len(inside) == 1 else root
