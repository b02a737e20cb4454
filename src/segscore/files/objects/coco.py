"""COCO's panoptic format: a JSON file of segments, and beside it a folder of PNGs that has its name."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from segscore.labels.dataset import read_text
from segscore.labels.scheme import NOUNS, SIDES, Labels
from segscore.support.errors import InputError, Remedy, abridge

# What gives classes, or chooses or reads files, in ways that a JSON leaves no room for.
_REFUSED = (
    *("classes", "preset", "labels", "binary", "threshold", "truth_threshold", "pred_axis", "nodata", "mask"),
    *(f"{side}_{option}" for side in NOUNS for option in ("ids", "suffix", "pattern", "layer", "palette")),
)


class Segment(NamedTuple):
    """A segment of one PNG."""

    id: int  # R + 256 G + 65536 B.
    class_index: int
    is_crowd: bool
    is_thing: bool


class Annotation(NamedTuple):
    """What a JSON says of one image."""

    path: str  # Of its PNG.
    segments: tuple[Segment, ...]


class PanopticSet(NamedTuple):
    """Both JSON files."""

    labels: Labels
    things: tuple[int, ...]
    # The index of each category's class.
    indices: Mapping[int, int]
    # By side and image id.
    annotations: Mapping[str, Mapping[str, Annotation]]


def is_json(path: Any) -> bool:
    """Whether an argument for the truth or the prediction names a JSON file."""
    return path is not None and os.fspath(path).lower().endswith(".json") and not Path(path).is_dir()


def read_set(given: Mapping[str, Any]) -> PanopticSet | None:
    """From the keywords of `evaluate`; None unless the truth or the prediction is a JSON file."""
    if not any(found := [is_json(given.get(side)) for side in SIDES]):
        return None
    if not all(found):
        raise ValueError("a COCO panoptic JSON is scored against another; pass one for each side")
    if refused := [name for name in _REFUSED if given.get(name) is not None and given[name] is not False]:
        cause = "a panoptic JSON gives the classes, and says which files hold them"
        raise InputError(cause, [Remedy("", dict.fromkeys(refused))])
    annotations = {}
    for side in SIDES:
        with _reading(side, path := Path(given[side])):
            data = json.loads(read_text(path))
            if side == "truth":
                labels, things, indices = _classes(data["categories"])
            annotations[side] = _annotations(data["annotations"], path.with_suffix(""), indices, things)
    return PanopticSet(labels, things, indices, annotations)


@contextmanager
def _reading(side: str, path: Path) -> Iterator[None]:
    """Name the file in any error."""
    if not path.is_file():
        raise FileNotFoundError(f"the {NOUNS[side]} {path} does not exist, or is no file")
    try:
        yield
    except KeyError as error:
        raise ValueError(f"the {NOUNS[side]} {path} is no COCO panoptic JSON: it lacks {error}") from None
    except (TypeError, AttributeError, RecursionError):
        raise ValueError(
            f"the {NOUNS[side]} {path} is no COCO panoptic JSON, which has annotations with segments_info"
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot read the {NOUNS[side]} {path}: {error}") from None


def _classes(categories: Sequence[Mapping[str, Any]]) -> tuple[Labels, tuple[int, ...], dict[int, int]]:
    indices = {_whole("category", each["id"]): index for index, each in enumerate(categories)}
    if len(indices) < len(categories):
        raise ValueError("two of its categories have the same id")
    times = Counter(each["name"] for each in categories)
    names = [
        str(each["name"]) if times[each["name"]] == 1 else f"{each['name']} ({each['id']})"
        for each in categories
    ]
    return (
        Labels(names, truth_ids="segments", pred_ids="segments"),
        tuple(k for k, each in enumerate(categories) if _flag(each["isthing"])),
        indices,
    )


def _annotations(
    listed: Sequence[Mapping[str, Any]], folder: Path, indices: Mapping[int, int], things: Sequence[int]
) -> dict[str, Annotation]:
    found: dict[str, Annotation] = {}
    for each in listed:
        segments = _segments(each["segments_info"], indices, things)
        image, name = str(each["image_id"]), Path(each["file_name"])
        if name.anchor or ".." in name.parts:
            raise ValueError(f"the file {str(name)!r} does not lie in the folder {folder}")
        if twice := [number for number, times in Counter(s.id for s in segments).items() if times > 1]:
            classes = len({s.class_index for s in segments if s.id == twice[0]})
            raise ValueError(
                f"the segment {twice[0]} of {name} {'has two classes' if classes > 1 else 'is listed twice'}"
            )
        if image in found:
            raise ValueError(f"the image {image} has two annotations")
        found[image] = Annotation(str(folder / name), segments)
    if not folder.is_dir():
        raise ValueError(f"its PNGs must lie in the folder {folder}, and there is none")
    return found


def _segments(
    listed: Sequence[Mapping[str, Any]], indices: Mapping[int, int], things: Sequence[int]
) -> tuple[Segment, ...]:
    segments = []
    for each in listed:
        number, category = _whole("segment", each["id"]), _whole("category", each["category_id"])
        if not 0 < number < 2**24:
            raise ValueError(f"the id of a segment is a colour, from 1 to {2**24 - 1:,}, and not {number}")
        if category not in indices:
            raise ValueError(f"a segment has the category {category}, but the truth's are {abridge(indices)}")
        segments.append(
            Segment(number, indices[category], _flag(each.get("iscrowd", 0)), indices[category] in things)
        )
    return tuple(segments)


def _whole(noun: str, given: Any) -> int:
    if type(given) is not int and not (type(given) is float and given.is_integer()):
        raise ValueError(f"the id of a {noun} is a whole number, and not {given!r}")
    return int(given)


def _flag(given: Any) -> bool:
    if given not in (0, 1):
        raise ValueError(f"isthing and iscrowd are 0 or 1, and not {given!r}")
    return bool(given)
