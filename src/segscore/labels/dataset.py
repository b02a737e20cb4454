"""A dataset's classes, ids, colours and file names, as a TOML scheme or a label list describes them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, Labels, one_based
from segscore.support.errors import abridge

ENCODINGS = ("raw", "index")
INDEX_VOID = 255


class Naming(NamedTuple):
    """How one side's files are named. Each rule holds only if some file follows it.

    Files that were copied from the other side are still in its folder, which is `other_folder`. The
    skipped folders and suffixes are those of the dataset's files that look like masks, but hold no classes.
    """

    suffixes: tuple[str, ...] = ()
    folder: str | None = None
    other_folder: str | None = None
    skipped_folders: tuple[str, ...] = ()
    skipped_suffixes: tuple[str, ...] = ()
    # The name that the files of all samples share, each in a folder with the sample's name.
    shared_name: str | None = None


class Dataset(NamedTuple):
    """`raw` has raw ids on both sides. `pred_ids` is None where the prediction's ids must be stated."""

    raw: Labels
    description: str
    pred_ids: str | None
    naming: dict[tuple[str, str], Naming]
    # For "truth", "pred" and "mask", the layer to read of a file that has several.
    layers: tuple[tuple[str, str], ...] = ()

    def labels(self, truth: str, pred: str) -> Labels:
        """The scheme for one encoding of each side."""
        maps = {"truth_map": self._map("truth", truth), "pred_map": self._map("pred", pred)}
        # `ignore` lists stored values, so those of an ignored class change with the encoding.
        first = 1 if truth == ONE_BASED else 0
        ignore = self.raw.ignore if truth == "raw" else [first + each for each in self.raw.ignored_classes]
        return self.raw.replace(**maps, ignore=ignore, truth_ids=truth, pred_ids=pred)

    def _map(self, side: str, ids: str) -> Mapping[int, int | None] | None:
        if ids == ONE_BASED:
            return {INDEX_VOID: None, **getattr(one_based(self.raw, side), f"{side}_map")}
        if check_encoding(side, ids, (*ENCODINGS, ONE_BASED)) == "index":
            return {INDEX_VOID: None} | {i: i for i in range(len(self.raw))}
        return self.raw.truth_map if side == "truth" else self.raw.pred_map


def check_encoding(side: str, ids: Any, known: Sequence[str] = ENCODINGS) -> str:
    if ids not in known:
        raise ValueError(f"the {side} ids must be {' or '.join(map(repr, known))}, not {ids!r}")
    return str(ids)


def read_text(path: str | os.PathLike[str]) -> str:
    """A text file of the user's, with or without a byte-order mark, and with any line ends."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_dataset(path: str | os.PathLike[str], preset: str | None = None) -> Dataset:
    """Read a TOML scheme or another tool's label list, and name the file in any error."""
    import tomllib

    text, extension = read_text(path), Path(path).suffix.lower()
    try:
        # A scheme may have any name, and no list has a line that sets the classes.
        if extension == ".toml" or re.search(r"""^[ \t\["']*classes["'\s]*(=|]])""", text, re.MULTILINE):
            return _dataset(tomllib.loads(text), preset)
        from segscore.labels.lists import read_list

        scheme, ignore = read_list(text, extension)
        return _with_binary_checks(_dataset(scheme, preset, ignore))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _with_binary_checks(dataset: Dataset) -> Dataset:
    """A list of the classes 0 and 1 without its maps, which would turn off the checks for masks of 0 and 255.

    Nearly every Hugging Face config ignores 255, and that would drop the foreground of such masks.
    """
    ids = dataset.raw.truth_map or {}
    void = [value for value, index in ids.items() if index is None]
    if ids.keys() - void != {0, 1}:
        return dataset
    plain = dataset.raw.replace(truth_map=None, pred_map=None, ignore=[*dataset.raw.ignore, *void])
    return dataset._replace(raw=plain)


def _dataset(data: dict[str, Any], preset: str | None, ignore: Sequence[int] = ()) -> Dataset:
    keys = "description", "absent", "mean_over", "pred_ids", "classes", "void", "groups", "files"
    _table("the file", data, *keys)
    if not isinstance(data.get("classes"), list):
        raise ValueError("it needs a list named classes, above any [table]; see `segscore presets voc`")
    classes = [
        _table(f"class {i}", {"name": each} if isinstance(each, str) else each, "name", "ids", "colors")
        for i, each in enumerate(data["classes"])
    ]
    numbered = any("ids" in each for each in classes)
    for i, each in enumerate(classes):
        for key in ("name", "ids") if numbered else ("name",):
            if key not in each:
                raise ValueError(f"class {each.get('name', i)!r} has no {key}")
    void = _table("[void]", data.get("void", {}), "ids", "colors")
    raw = {side: _raw_ids(side, classes, void) for side in SIDES}
    colors = {index: each.get("colors", []) for index, each in (*enumerate(classes), (None, void))}
    if numbered:
        groups = data["groups"] if isinstance(data.get("groups"), dict) else {}
        lists = {f"the members of {group!r}": members for group, members in groups.items()}
        names = [each["name"] for each in classes] + list(groups)
        for what, members in (lists | {"mean_over": data.get("mean_over", [])}).items():
            for member in _list(f"{what}, since a number could be an id or an index,", members, str):
                if member not in names and member.replace("-", "").replace(" ", "").isdecimal():
                    raise ValueError(f"{what} must be names, since {member} could be ids or indices")
    labels = Labels(
        [each["name"] for each in classes],
        ignore=ignore,
        truth_map=raw["truth"],
        pred_map=raw["pred"],
        groups=data.get("groups"),
        colors={index: given for index, given in colors.items() if given},
        absent=data.get("absent", "skip"),
        mean_over=data.get("mean_over"),
        preset=preset,
    )
    pred_ids = check_encoding("pred", data["pred_ids"]) if "pred_ids" in data else None
    confusable = any(raw["pred"].get(i) not in (i, None) for i in range(len(labels)))
    has_own_ids = any(isinstance(each.get("ids"), dict) for each in classes)
    pred_ids = pred_ids or (None if confusable and not has_own_ids else "raw")
    files = data.get("files", {})
    return Dataset(labels, str(data.get("description", "")), pred_ids, _naming(files), _layers(files))


def _raw_ids(side: str, classes: list[dict[str, Any]], void: dict[str, Any]) -> dict[int, int | None]:
    """The class of each id that a side stores, or None for void."""
    raw: dict[int, int | None] = {}
    for index, each in (*enumerate(classes), (None, void)):
        name = each.get("name", "void")
        given = each.get("ids", [] if index is None else index)
        if isinstance(given, dict):
            if side not in _table(f"the ids of {name!r}", given, *SIDES) and index is not None:
                raise ValueError(f"class {name!r} has no {side} ids; write {side} = [] if it has none")
            given = given.get(side, [])
        for value in _list(f"the ids of {name!r}", given, int):
            if (owner := raw.setdefault(value, index)) != index:
                raise ValueError(f"id {value} is given to both {classes[owner or 0]['name']!r} and {name!r}")
    return raw


def _naming(files: Any) -> dict[tuple[str, str], Naming]:
    skips = "skip_folders", "skip_suffixes"
    places = "truth_suffix", "pred_suffix", "truth_folder", "pred_folder", "shared_name"
    _table("[files]", files, *places, *skips, *(f"{side}_layer" for side in NOUNS))
    if not isinstance(shared_name := files.get("shared_name"), str | None):
        raise ValueError(f"shared_name must be a string, not {shared_name!r}")
    folders, endings = (tuple(_list(key, files.get(key, []), str)) for key in skips)
    naming = {}
    for side, other in (("truth", "pred"), ("pred", "truth")):
        key, folder = f"{side}_suffix", files.get(f"{side}_folder")
        if not isinstance(folder, str | None):
            raise ValueError(f"{side}_folder must be a string, not {folder!r}")
        for ids in ENCODINGS:
            given = files.get(key, [])
            given = _table(key, given, *ENCODINGS).get(ids, []) if isinstance(given, dict) else given
            suffixes = tuple(_list(key, given, str))
            naming[side, ids] = Naming(
                suffixes, folder, files.get(f"{other}_folder"), folders, endings, shared_name
            )
    return naming


def _layers(files: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    given = {side: files[f"{side}_layer"] for side in NOUNS if f"{side}_layer" in files}
    for side, layer in given.items():
        if type(layer) not in (str, int) or layer == "":
            raise ValueError(f"{side}_layer must be a name or a number from 1, not {layer!r}")
    return tuple((side, str(layer)) for side, layer in given.items())


def _table(what: str, given: Any, *keys: str) -> dict[str, Any]:
    """A TOML table with no other keys than these. A misspelt one would change the scores unseen."""
    if not isinstance(given, dict):
        raise ValueError(f"{what} must be a table with the keys {', '.join(keys)}, not {given!r}")
    if unknown := [key for key in given if key not in keys]:
        raise ValueError(f"{what} has the unknown key {abridge(unknown)}; it takes {', '.join(keys)}")
    return given


def _list(what: str, given: Any, kind: type) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if any(type(value) is not kind for value in values):
        raise ValueError(f"{what} must be {'whole numbers' if kind is int else 'text'}, not {given!r}")
    return values
