"""The options of `evaluate` that say how files are read, checked against each other."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from segscore.backends.errors.readings import THRESHOLDS
from segscore.backends.inputs.spacing import checked_steps
from segscore.files.channels.layout import Channels
from segscore.files.formats.layers import SEE_MULTILABEL, Choice, ClassAxis
from segscore.files.objects.choices import (
    INSTANCE_LABELS,
    ObjectIds,
    as_instances,
    chosen_measures,
    object_ids,
    of_instances,
)
from segscore.files.objects.coco import PanopticSet
from segscore.labels.arguments import one_or_many
from segscore.labels.dataset import ENCODINGS, Dataset, Naming, check_encoding, read_dataset
from segscore.labels.presets import built_in, dataset_of
from segscore.labels.scheme import (
    NOUNS,
    ONE_BASED,
    SIDES,
    ClassRefs,
    Labels,
    as_labels,
    one_based,
    with_ignored_classes,
)
from segscore.storage.columns import Measure, needs_whole_samples
from segscore.support.errors import SEE_INSPECT, Code, InputError, Remedy, abridge

# In place of the classes: take the values that the files hold.
AUTO = "auto"
BINARY_CLASSES = "background", "foreground"
Nodata: TypeAlias = float | Literal["none"] | None
# The command's way to `mean_over`, whose words it can only read once it has the labels.
ChooseMeans: TypeAlias = Callable[[Labels], ClassRefs | None]
# The orders in which another format may hold the axes of a NIfTI volume, and where each comes from.
NIFTI_AXES = {
    "xyz": "as nibabel gives them",
    "zyx": "as ITK and viewers give them",
    "zxy": "as slices of nibabel's array",
    "yxz": "as images that were stacked on a last axis",
}


class FileOptions(NamedTuple):
    """How the files of a run are to be read and measured. It is plain data, which travels to workers."""

    labels: Labels
    dataset: Dataset | None
    # The option that gave the classes: "classes", "preset", "labels", "binary" or "instances";
    # or "json" for the truth itself.
    source: str
    # The sides whose ids the user named, and those that cannot be read without.
    stated: frozenset[str]
    unknown: frozenset[str]
    # The sides, perhaps with "mask", whose palettes are to be read by "index" or as "shown".
    palettes: dict[str, str]
    # The threshold of each side that has one.
    thresholds: dict[str, float]
    nodata: Nodata
    resize: str | None
    # Whether files whose grids differ are still compared, pixel by pixel.
    by_index: bool
    # Whether they are brought to the truth's grid instead; and "miss" or "drop", if the user has said what
    # becomes of truth that the prediction does not cover.
    resamples: bool
    uncovered: str | None
    # What to read of the files of "truth", "pred" and "mask".
    choices: dict[str, Choice]
    nifti_axes: str | None
    void_unknown_colors: bool
    measures: tuple[Measure, ...]
    # The size of a pixel, in place of what the headers say.
    spacing: tuple[float, ...] | None
    object_ids: ObjectIds | None
    # If the run takes one class at a time, what it counts. All else is then about one binary pair.
    channels: Channels | None = None

    @property
    def is_soft(self) -> bool:
        """Whether the prediction's scores are counted as they are, with no threshold."""
        return self.channels is not None and self.channels.form.bins > 0

    @property
    def needs_whole_samples(self) -> bool:
        """Whether no sample may be read in windows. Those are pages, to which only two steps can apply."""
        return needs_whole_samples(self.measures) or (self.spacing is not None and len(self.spacing) != 2)

    @property
    def binary(self) -> bool:
        return self.source == "binary"

    def without_measures(self) -> FileOptions:
        """The options for reading the files again, when only their classes are wanted."""
        return self._replace(measures=(), spacing=None)

    def holds_scores(self, side: str) -> bool:
        """Whether a side's values are scores and not labels."""
        return side in self.thresholds or (side == "pred" and self.is_soft)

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
        """How a dataset names the files of a side."""
        ids = getattr(self.labels, f"{side}_ids", "").replace(ONE_BASED, "index")
        return self.dataset.naming.get((side, ids), Naming()) if self.dataset else Naming()


def check_options(
    choose_means: ChooseMeans | None = None,
    panoptic: PanopticSet | None = None,
    **given: Any,
) -> FileOptions:
    """Check keywords of `evaluate`, before any mask is touched. One that is left out has its default.

    `panoptic` is what the truth and the prediction say, if they are JSON files.
    """
    source = "json" if panoptic else _source(given)
    stated = {side: ids for side in SIDES if (ids := given.get(f"{side}_ids"))}
    values, names = ignored_of(given)
    if panoptic:
        labels, dataset, unknown = _without_categories(panoptic, values), None, list[str]()
    else:
        labels, dataset, unknown = _scheme(source, given[source], stated, values)
        if given.get("instances") and len(labels) == 2:
            labels = of_instances(labels, values)
    if names:
        if source in ("binary", "instances") or given.get("truth_threshold") is not None:
            raise ValueError(
                f"these two classes have no fixed values, so ignore a value and not {names[0]!r}"
            )
        labels = with_ignored_classes(labels, names)
    if (mean_over := choose_means(labels) if choose_means else given.get("mean_over")) is not None:
        labels = labels.replace(mean_over=mean_over)
    thresholds = thresholds_of(given)
    if thresholds and len(labels) != 2:
        two = Remedy("for a foreground and a background", {"binary": True, source: None})
        raise InputError(f"a threshold makes two classes, but there are {len(labels)}", [two, SEE_MULTILABEL])
    if given.get("truth_axis") is not None:
        remedy = Remedy("if each channel is the mask of a class", {"multilabel": True})
        raise InputError("only masks that may overlap have an axis of channels in the truth", [remedy])

    def one_of(name: str, words: str, choices: Sequence[str]) -> Any:
        if given.get(name) not in (None, *choices):
            raise ValueError(f"{words} {abridge(choices[:-1])} or {choices[-1]!r}, not {given[name]!r}")
        return given.get(name)

    palettes = {side: one_of(f"{side}_palette", "a palette is read by", ["index", "shown"]) for side in NOUNS}
    things = panoptic.things if panoptic else None
    measures = chosen_measures(given, labels, things)
    nodata, ids = _nodata(given.get("nodata")), object_ids(given, labels, measures, values, things)
    if thresholds and ids and ids.source == "instances" and not thresholds.keys().isdisjoint(ids.sides):
        raise ValueError("a threshold would erase the ids of objects; it is for components")
    align = one_of("align", "files are aligned by", ["check", "index", "truth"])
    uncovered = one_of("uncovered", "truth that the prediction does not cover is a", ["miss", "drop"])
    if uncovered and align != "truth":
        remedy = Remedy("to bring predictions to the truth's grid", {"align": "truth"})
        raise InputError("only predictions that are aligned to the truth can leave it uncovered", [remedy])
    return FileOptions(
        labels=labels,
        dataset=dataset,
        source=source,
        stated=frozenset(stated),
        unknown=frozenset(unknown),
        palettes={side: how for side, how in palettes.items() if how},
        thresholds=thresholds,
        nodata=nodata,
        resize=one_of("resize", "labels are resized by", ["nearest", "nearest-exact"]),
        by_index=align == "index",
        resamples=align == "truth",
        uncovered=uncovered,
        choices={side: _choice(side, given, dataset, labels.names, nodata) for side in NOUNS},
        nifti_axes=one_of("nifti_axes", "the axes of a NIfTI volume may lie as", [*NIFTI_AXES]),
        void_unknown_colors=one_of("unknown_colors", "unknown colours are", ["error", "void"]) == "void",
        measures=measures,
        spacing=_spacing(given.get("spacing"), measures),
        object_ids=ids,
    )


def is_auto(classes: object) -> bool:
    """Whether the keyword `classes`, which may be an array of names, asks for the values that are found."""
    return isinstance(classes, str) and classes == AUTO


def ignored_of(given: Mapping[str, Any]) -> tuple[list[int], list[str]]:
    """The stored values that the keyword `ignore` lists, and its names of classes or groups."""
    ignored = [] if given.get("ignore") is None else list(one_or_many(given["ignore"]))
    names = [each for each in ignored if isinstance(each, str)]
    return [each for each in ignored if not isinstance(each, str)], names


def thresholds_of(given: Mapping[str, Any]) -> dict[str, float]:
    """The threshold of each side that has one."""
    found = {side: float(given[name]) for side, name in THRESHOLDS.items() if given.get(name) is not None}
    if not all(map(math.isfinite, found.values())):
        raise ValueError("a threshold must be a finite number")
    return found


def _source(given: Mapping[str, Any]) -> str:
    """Which option gives the classes."""
    named = [name for name in ("classes", "preset", "labels") if given.get(name) is not None]
    if given.get("binary"):
        named.append("binary")
    if not named and given.get("instances"):
        return "instances"
    if not named:
        ways: dict[str, dict[str, object]] = {
            "for classes numbered from 0": {"classes": Code("N")},
            "for a known dataset": {"preset": Code("NAME")},
            "for a label list or a TOML scheme": {"labels": Code("FILE")},
            "for a foreground and a background": {"binary": True},
        }
        remedies = [*(Remedy(*way) for way in ways.items()), as_instances(), SEE_INSPECT]
        raise InputError("the classes are not given", remedies)
    if len(named) > 1:
        others = [Remedy(f"to go by {named[0]}", dict.fromkeys(named[1:]))]
        raise InputError(f"the classes are given in several ways: {' and '.join(named)}", others)
    return named[0]


def _scheme(
    source: str, value: Any, stated: Mapping[str, str], ignore: Any
) -> tuple[Labels, Dataset | None, list[str]]:
    """The labels that the `value` of an option gives, their dataset, and the sides whose ids are unknown."""
    if source == "preset" or (source == "labels" and isinstance(value, str | os.PathLike)):
        dataset = built_in(str(value)) if source == "preset" else read_dataset(value)
        pred_ids = stated.get("pred") or dataset.pred_ids
        labels = dataset.labels(stated.get("truth", "raw"), pred_ids or "index")
        return as_labels(labels, ignore), dataset, [] if pred_ids else ["pred"]
    if source == "labels" and not isinstance(value, Labels):
        raise TypeError(f"labels is a file or a Labels, not {value!r}; names go in classes=")
    implied: dict[str, Any] = {"binary": BINARY_CLASSES, "instances": INSTANCE_LABELS}
    labels = as_labels(implied.get(source, value), ignore)
    known = dataset_of(labels)
    for side, ids in stated.items():
        labels = _encoded(labels, known, side, ids, source == "binary")
    return labels, known, []


def _without_categories(panoptic: PanopticSet, ignored: Sequence[int]) -> Labels:
    """The scheme of a panoptic JSON, with the classes of these category ids ignored."""
    if unknown := [each for each in ignored if each not in panoptic.indices]:
        raise ValueError(f"the truth has no category {abridge(unknown)} to ignore")
    return as_labels(panoptic.labels, [panoptic.indices[each] for each in ignored])


def _choice(
    side: str, given: Mapping[str, Any], dataset: Dataset | None, names: tuple[str, ...], nodata: Nodata
) -> Choice:
    """The user's layer of a side, or else the scheme's; and the prediction's class axis."""
    classes, scores = len(names), None
    if side == "pred" and given.get("pred_axis") is not None:
        scores = ClassAxis(operator.index(given["pred_axis"]), nodata, names)
        for name in ("threshold", "pred_ids"):
            if given.get(name) not in (None, "index"):
                remedy = Remedy("to score the argmax", {name: None})
                raise InputError(
                    "the argmax of scores is a class's index, with no ids or threshold", [remedy]
                )
    if (layer := given.get(f"{side}_layer")) is not None:
        return Choice(side, classes, None if layer == "none" else str(layer), scores=scores)
    default = dict(dataset.layers).get(side) if dataset else None
    # Without the mask's layer, the truth's own array would be taken for the mask.
    is_optional = side != "mask" or given.get("mask") is not None
    return Choice(side, classes, default, default is not None and is_optional, scores)


def _spacing(given: Any, measures: Sequence[Measure]) -> tuple[float, ...] | None:
    if given is None:
        return None
    if not measures:
        raise ValueError(
            "a spacing is for measures, and no score needs one; ask for one such as truth_volume"
        )
    if (steps := checked_steps(given)).ndim > 1:
        raise ValueError("files take one spacing for all samples; without it, each has that of its header")
    return tuple(steps.tolist())


def _encoded(labels: Labels, dataset: Dataset | None, side: str, ids: str, binary: bool) -> Labels:
    """A scheme that was not read from a file, with the ids that the user named for one side."""
    if ids == getattr(labels, f"{side}_ids"):
        return labels
    if ids == ONE_BASED and getattr(labels, f"{side}_map") is None and not binary:
        return one_based(labels, side)
    if dataset:
        encoding = getattr(dataset.labels(ids, ids), f"{side}_map")
        return labels.replace(**{f"{side}_map": encoding, f"{side}_ids": ids})
    check_encoding(side, ids, (*ENCODINGS, ONE_BASED))
    raise InputError(
        f"these classes have no {ids} ids: only a preset or a labels file has both raw ids and indices",
        [Remedy("to read the values as the classes say", {f"{side}_ids": None})],
    )


def _nodata(given: float | str | None) -> Nodata:
    if given is None or str(given).lower() == "none":
        return None if given is None else "none"
    try:
        return float(given)
    except ValueError:
        raise ValueError(f"the no-data value is a number or none, not {given!r}") from None
