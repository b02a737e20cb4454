"""What the input options ask of each side's stored values. Plain data, which travels to a cluster."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

from segscore.labels import Labels, as_labels
from segscore.presets import built_in, preset_names
from segscore.presets.dataset import Dataset, Naming, check_encoding, read_dataset

SIDES = ("truth", "pred")
Nodata = float | Literal["none"] | None


class Rules(NamedTuple):
    """`stated` holds the sides whose ids the user named, and `unknown` those that cannot be read without."""

    labels: Labels
    dataset: Dataset | None
    binary: bool
    stated: frozenset[str]
    unknown: frozenset[str]
    thresholds: dict[str, float]
    nodata: Nodata
    resize: str | None

    def naming(self, side: str) -> Naming:
        ids = getattr(self.labels, f"{side}_ids", "")
        return self.dataset.naming.get((side, ids), Naming()) if self.dataset else Naming()


def make_rules(
    *,
    classes: int | Iterable[str] | Labels | None = None,
    preset: str | None = None,
    labels: str | os.PathLike[str] | Labels | None = None,
    binary: bool = False,
    ignore: int | Iterable[int] | None = (),
    truth_ids: str | None = None,
    pred_ids: str | None = None,
    nodata: float | str | None = None,
    threshold: float | None = None,
    truth_threshold: float | None = None,
    resize: str | None = None,
) -> Rules:
    """Check the options against each other, before any mask is touched."""
    schemes = {"--classes": classes, "--preset": preset, "--labels": labels, "--binary": binary or None}
    if len(given := [flag for flag, value in schemes.items() if value is not None]) != 1:
        got = " and ".join(given) or "none"
        raise ValueError(f"say what the classes are with one of {', '.join(schemes)}; got {got}")
    stated = {s: check_encoding(s, i) for s, i in zip(SIDES, (truth_ids, pred_ids), strict=True) if i}
    unknown: frozenset[str] = frozenset()
    if isinstance(labels, Labels):
        classes, labels = labels, None
    dataset = (
        read_dataset(labels) if labels is not None else None if preset is None else built_in(str(preset))
    )
    if dataset is None:
        scheme = as_labels(["background", "foreground"] if classes is None else classes, ignore)
        dataset = built_in(scheme.preset) if scheme.preset in preset_names() else None
        for side, ids in stated.items():
            if ids != getattr(scheme, f"{side}_ids"):
                raise ValueError(f"--{side}-ids {ids} needs --preset, or a TOML file in --labels")
    else:
        pred_ids = pred_ids or dataset.pred_ids
        unknown = frozenset(() if pred_ids else ["pred"])
        scheme = as_labels(dataset.labels(truth_ids or "raw", pred_ids or "index"), ignore)
    asked = zip(SIDES, (truth_threshold, threshold), strict=True)
    thresholds = {side: float(value) for side, value in asked if value is not None}
    if thresholds and len(scheme) != 2:
        raise ValueError(f"a threshold makes two classes, but there are {len(scheme)}; use --binary")
    if not all(map(math.isfinite, thresholds.values())):
        raise ValueError("a threshold must be a finite number")
    if resize not in (None, "nearest", "nearest-exact"):
        raise ValueError(f"--resize scales labels, so it takes nearest or nearest-exact, not {resize!r}")
    return Rules(scheme, dataset, binary, frozenset(stated), unknown, thresholds, _nodata(nodata), resize)


def threshold_flag(side: str) -> str:
    return "--truth-threshold" if side == "truth" else "--threshold"


def _nodata(given: float | str | None) -> Nodata:
    if given is None or str(given).lower() == "none":
        return None if given is None else "none"
    try:
        return float(given)
    except ValueError:
        raise ValueError(f"--nodata takes a number or none, not {given!r}") from None
