"""Which measures a run's options ask for, and where its files keep the ids that those need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from segscore.labels.arguments import one_or_many
from segscore.labels.scheme import SIDES, Labels
from segscore.measures import MEASURES, InstanceIoU, Lesions, Objects, Panoptic
from segscore.measures.objects.datasets import BENCHMARKS
from segscore.scoring.availability import require_settings
from segscore.scoring.catalogue import Score
from segscore.scoring.names import ScoreName
from segscore.storage.columns import Measure, checked_measures, name_of
from segscore.support.errors import InputError, Remedy, abridge

IdSource: TypeAlias = Literal["instances", "coco", "cityscapes", "semantickitti"]

# The options that say what the classes are.
CLASS_OPTIONS = "classes", "preset", "labels", "binary"
INSTANCE_LABELS = Labels(["background", "object"], mean_over=["object"])
_PRESETS: dict[str | None, IdSource] = {"cityscapes": "cityscapes", "semantickitti": "semantickitti"}

# The options that apply `Objects`, in words. The first two settle that pq is its score too.
_OF_OBJECTS = {"instances": "masks of ids", "components": "components", "iou": "objects with a least IoU"}


class ObjectIds(NamedTuple):
    """How the files of a run tell their objects apart."""

    source: IdSource
    # The sides whose ids are read.
    sides: tuple[str, ...]
    # For masks of ids, those that mark truth which is not scored.
    ignored: tuple[int, ...] = ()
    # For `Objects`, the classes that have any. Stuff and crowds then get the id 0, which is no object.
    things: tuple[int, ...] | None = None
    # Whether predictions hold the indices of classes, and not raw ids.
    pred_has_indices: bool = False


def of_instances(labels: Labels, ignored: Sequence[int]) -> Labels:
    """Two classes as those of masks of ids. What is ignored is then an id, and not a class."""
    words = f"object ids, ignoring {abridge(ignored)}" if ignored else "object ids"
    return labels.replace(
        ignore=(), truth_ids=words, pred_ids="object ids", mean_over=labels.mean_over or [1]
    )


def as_instances(*sources: str) -> Remedy:
    """The way to score masks of ids, in place of the options that gave the classes."""
    return Remedy("if each value is the id of an object", {"instances": True, **dict.fromkeys(sources)})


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
    scores = {name: ScoreName.parse(name).score for name in one_or_many(given.get("scores") or ())}
    options = {name: value for name, value in given.items() if value is not None and value is not False}
    had = set(map(name_of, measures))
    needed = {each.measure for each in scores.values() if not each.or_measure}
    matcher = _matcher(options, had, scores, labels, things is not None)
    if "min_size" in options and matcher is None:
        raise ValueError(
            "a least size is for objects, and no score counts any; ask for one such as object_f1"
        )
    for name, kind in MEASURES.items():
        if kind in (Objects, Panoptic) and name != matcher:
            continue
        settings = _settings(kind._OPTIONS, options)
        if settings or (name in {*needed, matcher} and name not in had):
            if kind is Panoptic and things is None and labels.preset not in _PRESETS:
                raise _no_ids(labels, given)
            if kind is Lesions:
                settings |= _settings(Lesions._SHARED_OPTIONS, options)
            measures.append(kind(**settings) if things is None else _of_a_json(kind(**settings), things))
    for score in scores.values():
        require_settings(score, measures)
    return checked_measures(measures, labels)


def _settings(fields: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, Any]:
    return {field: options[option] for option, field in fields.items() if option in options}


def _matcher(
    options: Mapping[str, Any], had: set[str], scores: Mapping[str, Score], labels: Labels, is_json: bool
) -> str | None:
    """Which of `Objects` and `Panoptic` applies, if either. Both give pq, by different rules."""
    only = {
        kind: [name for name, score in scores.items() if score.measure == kind and not score.or_measure]
        for kind in ("Objects", "Panoptic")
    }
    flags = [name for name in _OF_OBJECTS if name in options]
    is_said = "instances" in options or "components" in options or "Objects" in had
    # What asks for each, in words.
    objects = [*had & {"Objects"}, *(_OF_OBJECTS[name] for name in flags), *only["Objects"]]
    panoptic = [*had & {"Panoptic"}, *only["Panoptic"]]
    if not is_said:
        panoptic += [name for name, score in scores.items() if score.or_measure]
        panoptic += ["a panoptic JSON"] * (is_json and not only["Objects"])
    if not (objects and panoptic):
        return "Objects" if objects else "Panoptic" if panoptic else None
    has_ids = is_json or labels.preset in _PRESETS
    if not (has_ids or is_said or only["Panoptic"]):
        raise _no_ids(labels, options)
    cause = (
        f"{panoptic[0]} is matched by the panoptic rule, and {objects[0]} at a threshold of IoU; "
        "one run has only one of these"
    )
    if had & only.keys():
        raise InputError(cause, [Remedy("score one kind at a time")])

    def without(kind: str, instead: str) -> dict[str, Any]:
        kept = [name for name in scores if name not in only[kind]]
        return {"scores": list(dict.fromkeys([*kept, instead]))} if only[kind] else {}

    by_rule = Remedy("for the panoptic rule", without("Objects", "rq") | dict.fromkeys(flags))
    ids = {} if is_said else {"instances" if has_ids else "components": True}
    by_threshold = Remedy("to match at a threshold", without("Panoptic", "object_f1") | ids)
    raise InputError(cause, [by_rule, by_threshold] if has_ids else [by_threshold])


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
    things: tuple[int, ...] | None,
) -> ObjectIds | None:
    """Raises if the measures need ids that the files do not have. `things` are those of a panoptic JSON."""
    is_json = things is not None
    kinds = {type(each) for each in measures if each._USES_IDS}
    by_components = any(getattr(each, "components", False) for each in measures)
    if given.get("instances") and not is_json and labels.preset not in _PRESETS:
        if len(labels) != 2:
            cause = (
                "masks of ids have no classes but the background and the objects, "
                f"and there are {len(labels)}"
            )
            classes = Remedy("if the files hold classes", {"components": True, "instances": None})
            raise InputError(cause, [as_instances(*_sources(given)), classes])
        sides = ("truth",) if by_components else SIDES
        return ObjectIds("instances", sides, tuple(ignored), things=(1,))
    if by_components and InstanceIoU in kinds:
        raise ValueError("iiou needs the ids of objects, and components stand in for those; score them apart")
    source: IdSource | None = "coco" if is_json else _PRESETS.get(labels.preset)
    if by_components or not kinds:
        return ObjectIds("coco", ()) if is_json else None
    if source is None:
        raise _no_ids(labels, given)
    things = labels.indices(BENCHMARKS[source].things) if things is None else things
    sides = ("truth",) if kinds == {InstanceIoU} else SIDES
    return ObjectIds(source, sides, (), things if Objects in kinds else None, labels.pred_ids == "index")


def _sources(given: Mapping[str, Any]) -> list[str]:
    """The options that gave the classes."""
    return [name for name in CLASS_OPTIONS if given.get(name)]


def _no_ids(labels: Labels, given: Mapping[str, Any]) -> InputError:
    remedies = [
        Remedy("if the objects are the connected components of each class", {"components": True}),
        as_instances(*(() if len(labels) == 2 else _sources(given))),
        Remedy("for classes with ids, give two COCO panoptic JSON files"),
    ]
    return InputError("the scores need objects, and masks of classes have no ids for them", remedies)
