"""What the input options ask of each side's stored values. Plain data, which travels to a cluster."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from segscore.labels.dataset import Dataset, Naming, check_encoding, read_dataset
from segscore.labels.presets import built_in, dataset_of
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, Labels, as_labels, one_based
from segscore.support.errors import Code, InputError, Remedy, abridge

Nodata = float | Literal["none"] | None
# The orders in which another format may hold the axes of a NIfTI volume, and where each comes from.
NIFTI_AXES = {
    "xyz": "as nibabel gives them",
    "zyx": "as ITK and viewers give them",
    "zxy": "as slices of nibabel's array",
    "yxz": "as images that were stacked on a last axis",
}


class FileOptions(NamedTuple):
    """The checked options."""

    labels: Labels
    dataset: Dataset | None
    # The option that gave the classes: "classes", "preset", "labels" or "binary".
    source: str
    # The sides whose ids the user named, and those that cannot be read without.
    stated: frozenset[str]
    unknown: frozenset[str]
    # The sides, perhaps with "mask", whose palettes are to be read by "index" or as "shown".
    palettes: dict[str, str]
    thresholds: dict[str, float]
    nodata: Nodata
    resize: str | None
    by_index: bool
    nifti_axes: str | None
    void_unknown_colors: bool
    measures: tuple[Any, ...] = ()
    spacing: tuple[float, ...] | None = None
    needs_whole_samples: bool = False

    @property
    def binary(self) -> bool:
        return self.source == "binary"

    def is_meant(self, side: str) -> bool:
        """Whether the user has said how to read a side, so that values which look unlikely are taken."""
        return side in self.stated or side in self.palettes

    def reads_colors(self, side: str) -> bool:
        """Whether a side's colours go through the colour table."""
        return bool(self.labels.colors) and side in SIDES and side not in {*self.stated, *self.thresholds}

    def default_ids(self, side: str) -> str | None:
        """The encoding of a side whose ids are not named, if it has one."""
        if self.dataset:
            return "raw" if side == "truth" else self.dataset.pred_ids
        ids: str = getattr(self.labels, f"{side}_ids")
        return None if ids == ONE_BASED else ids

    def naming(self, side: str) -> Naming:
        ids = getattr(self.labels, f"{side}_ids", "")
        return self.dataset.naming.get((side, ids), Naming()) if self.dataset else Naming()


def check_options(
    *,
    classes: int | Iterable[str] | Labels | None = None,
    preset: str | None = None,
    labels: str | os.PathLike[str] | Labels | None = None,
    binary: bool = False,
    ignore: int | Iterable[int] | None = (),
    truth_ids: str | None = None,
    pred_ids: str | None = None,
    truth_palette: str | None = None,
    pred_palette: str | None = None,
    mask_palette: str | None = None,
    unknown_colors: str = "error",
    nodata: float | str | None = None,
    threshold: float | None = None,
    truth_threshold: float | None = None,
    resize: str | None = None,
    align: str = "check",
    nifti_axes: str | None = None,
) -> FileOptions:
    """Check the options against each other, before any mask is touched."""
    if isinstance(labels, Labels) and classes is None:
        source, classes, labels = _source(None, preset, labels, binary), labels, None
    else:
        source = _source(classes, preset, labels, binary)
    stated = {side: ids for side, ids in zip(SIDES, (truth_ids, pred_ids), strict=True) if ids}
    unknown: frozenset[str] = frozenset()
    if isinstance(labels, str | os.PathLike) or preset is not None:
        dataset = built_in(str(preset)) if preset is not None else read_dataset(str(labels))
        unknown = frozenset(() if pred_ids or dataset.pred_ids else ["pred"])
        scheme = as_labels(
            dataset.labels(truth_ids or "raw", pred_ids or dataset.pred_ids or "index"), ignore
        )
        found: Dataset | None = dataset
    else:
        scheme = as_labels(["background", "foreground"] if classes is None else classes, ignore)
        found = dataset_of(scheme)
        for side, ids in stated.items():
            scheme = _encoded(scheme, found, side, ids, binary)
    asked = zip(SIDES, (truth_threshold, threshold), strict=True)
    thresholds = {side: float(value) for side, value in asked if value is not None}
    if thresholds and len(scheme) != 2:
        two = Remedy("for a foreground and a background", {"binary": True, source: None})
        raise InputError(f"a threshold makes two classes, but there are {len(scheme)}", [two])
    if not all(map(math.isfinite, thresholds.values())):
        raise ValueError("a threshold must be a finite number")
    chosen = zip(NOUNS, (truth_palette, pred_palette, mask_palette), strict=True)
    return FileOptions(
        labels=scheme,
        dataset=found,
        source=source,
        stated=frozenset(stated),
        unknown=unknown,
        palettes={
            side: _choice("a palette is read by", how, ["index", "shown"]) for side, how in chosen if how
        },
        thresholds=thresholds,
        nodata=_nodata(nodata),
        resize=resize and _choice("labels are resized by", resize, ["nearest", "nearest-exact"]),
        by_index=_choice("files are aligned by", align, ["check", "index"]) == "index",
        nifti_axes=nifti_axes and _choice("the axes of a NIfTI volume may lie as", nifti_axes, [*NIFTI_AXES]),
        void_unknown_colors=_choice("unknown colours are", unknown_colors, ["error", "void"]) == "void",
    )


def _source(classes: object, preset: object, labels: object, binary: bool) -> str:
    changes = {"classes": classes, "preset": preset, "labels": labels, "binary": binary or None}
    given = [name for name, value in changes.items() if value is not None]
    if not given:
        ways: dict[str, dict[str, object]] = {
            "for classes numbered from 0": {"classes": Code("N")},
            "for a known dataset": {"preset": Code("NAME")},
            "for a scheme in a TOML file": {"labels": Code("FILE")},
            "for a foreground and a background": {"binary": True},
        }
        raise InputError("the classes are not given", [Remedy(*way) for way in ways.items()])
    if len(given) > 1:
        others = [Remedy(f"to go by {given[0]}", dict.fromkeys(given[1:]))]
        raise InputError(f"the classes are given in several ways: {' and '.join(given)}", others)
    return given[0]


def _encoded(labels: Labels, dataset: Dataset | None, side: str, ids: str, binary: bool) -> Labels:
    """A scheme that was not read from a file, with the ids that the user named for one side."""
    if ids == getattr(labels, f"{side}_ids"):
        return labels
    if ids == ONE_BASED and getattr(labels, f"{side}_map") is None and not binary:
        return one_based(labels, side)
    if dataset:
        table = getattr(dataset.labels(ids, ids), f"{side}_map")
        return labels.replace(**{f"{side}_map": table, f"{side}_ids": ids})
    if ids != ONE_BASED:
        check_encoding(side, ids)
    raise InputError(
        f"these classes have no {ids} ids: only a preset or a labels file has both raw ids and indices",
        [Remedy("to read the values as the classes say", {f"{side}_ids": None})],
    )


def _choice(words: str, given: str, choices: Sequence[str]) -> str:
    if given not in choices:
        raise ValueError(f"{words} {abridge(choices[:-1])} or {choices[-1]!r}, not {given!r}")
    return given


def _nodata(given: float | str | None) -> Nodata:
    if given is None or str(given).lower() == "none":
        return None if given is None else "none"
    try:
        return float(given)
    except ValueError:
        raise ValueError(f"the no-data value is a number or none, not {given!r}") from None
