"""Which measures a run's options ask for, and where its files keep the ids that those need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from segscore.labels.scheme import Labels
from segscore.measures import MEASURES, InstanceIoU, Objects, Panoptic
from segscore.scoring.availability import require_settings
from segscore.scoring.names import ScoreName
from segscore.storage.columns import Measure, checked_measures, name_of
from segscore.support.errors import InputError, Remedy

IdSource: TypeAlias = Literal["instances", "coco", "cityscapes", "semantickitti"]

INSTANCE_LABELS = Labels(["background", "object"], mean_over=["object"])
_PRESETS: dict[str | None, IdSource] = {"cityscapes": "cityscapes", "semantickitti": "semantickitti"}


class ObjectIds(NamedTuple):
    """How the files of a run tell their objects apart."""

    source: IdSource
    # The sides whose ids are read.
    sides: tuple[str, ...]
    # For masks of ids, those that mark truth which is not scored.
    ignored: tuple[int, ...] = ()
    # Whether stuff and crowds get the id 0, which for `Objects` is no object.
    only_things: bool = False


def chosen_measures(
    given: Mapping[str, Any], labels: Labels, things: Sequence[int] | None
) -> tuple[Measure, ...]:
    """Those that are given, those that the options set, and with their defaults, any that the scores need.

    `things` are those of a panoptic JSON, if that is the truth.
    """
    listed = given.get("measures") or ()
    if things is not None:
        listed = [_of_a_json(each, things) for each in ([listed] if isinstance(listed, Measure) else listed)]
    measures = list(checked_measures(listed, labels))
    names = given.get("scores") or ()
    scores = [ScoreName.parse(name).score for name in ([names] if isinstance(names, str) else names)]
    options = {name: value for name, value in given.items() if value is not None and value is not False}
    had, needed = set(map(name_of, measures)), {score.measure for score in scores if not score.or_measure}
    matcher = _matcher(options, had, needed, things is not None or any(score.or_measure for score in scores))
    if "min_size" in options and matcher is None:
        raise ValueError(
            "a least size is for objects, and no score counts any; ask for one such as object_f1"
        )
    for name, kind in MEASURES.items():
        if kind in (Objects, Panoptic) and name != matcher:
            continue
        settings = {field: options[option] for option, field in kind._OPTIONS.items() if option in options}
        if settings or (name in {*needed, matcher} and name not in had):
            if kind is Panoptic and things is None and labels.preset not in _PRESETS:
                raise _no_ids(labels)
            measures.append(kind(**settings) if things is None else _of_a_json(kind(**settings), things))
    for score in scores:
        require_settings(score, measures)
    return checked_measures(measures, labels)


def _matcher(options: Mapping[str, Any], had: set[str], needed: set[Any], wants_pq: bool) -> str | None:
    """Which of `Objects` and `Panoptic` applies, if either. Both give pq, by different rules."""
    is_said = "instances" in options or "components" in options or "Objects" in had
    by_objects = is_said or "iou" in options or "Objects" in needed
    if by_objects and ("Panoptic" in had | needed or (wants_pq and not is_said)):
        raise InputError(
            "objects are matched either by the panoptic rule, for rq, things_pq and stuff_pq, or at a "
            "threshold of IoU, for object_f1 and its kin; pq could be either",
            [Remedy("score one kind at a time")],
        )
    return "Objects" if by_objects else "Panoptic" if wants_pq or "Panoptic" in had | needed else None


def _of_a_json(measure: Any, things: Sequence[int]) -> Any:
    """A measure, with the things of the truth's JSON if it needs some."""
    if isinstance(measure, Panoptic) and measure.things is None:
        return Panoptic(things, measure.rule, measure.min_size)
    return measure


def object_ids(
    given: Mapping[str, Any],
    labels: Labels,
    measures: Sequence[Measure],
    ignored: Sequence[int],
    is_json: bool,
) -> ObjectIds | None:
    """Raises if the measures need ids that the files do not have."""
    kinds = {type(each) for each in measures if each._USES_IDS}
    by_components = any(getattr(each, "components", False) for each in measures)
    if given.get("instances") and not is_json and labels.preset not in _PRESETS:
        if len(labels) != 2:
            cause = (
                "masks of ids have no classes but the background and the objects, "
                f"and there are {len(labels)}"
            )
            raise InputError(
                cause, [Remedy("if the files hold classes", {"components": True, "instances": None})]
            )
        return ObjectIds("instances", ("truth",) if by_components else ("truth", "pred"), tuple(ignored))
    if by_components and InstanceIoU in kinds:
        raise ValueError("iiou needs the ids of objects, and components stand in for those; score them apart")
    source: IdSource | None = "coco" if is_json else _PRESETS.get(labels.preset)
    if by_components or not kinds:
        return ObjectIds("coco", ()) if is_json else None
    if source is None:
        raise _no_ids(labels)
    return ObjectIds(
        source, ("truth",) if kinds == {InstanceIoU} else ("truth", "pred"), (), Objects in kinds
    )


def _no_ids(labels: Labels) -> InputError:
    remedies = [Remedy("if the objects are the connected components of each class", {"components": True})]
    if len(labels) == 2:
        remedies.append(Remedy("if the files hold an id for each object", {"instances": True}))
    remedies.append(Remedy("for classes with ids, give two COCO panoptic JSON files"))
    return InputError("the scores need objects, and masks of classes have no ids for them", remedies)
