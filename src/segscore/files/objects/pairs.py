"""The samples of a run, with what else their ids need: a file beside the labels, or a list of segments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from segscore.files.objects.coco import PanopticSet
from segscore.files.options import FileOptions
from segscore.files.pairing.listing import Found, Tree
from segscore.files.pairing.matching import match
from segscore.files.pairing.pairs import Pair, Pairing, find_pairs, wanted_samples
from segscore.files.pairing.remedies import for_missing
from segscore.labels.scheme import SIDES
from segscore.storage.provenance import PASS_REASONS
from segscore.support.errors import InputError, Remedy

_LABELS = re.compile(r"_label(Train)?Ids(?=\.\w+$)")
# The ends of the names of Cityscapes' files of ids, and how each numbers its classes.
_ENDS = {"_instanceIds": "raw", "_instanceTrainIds": "index"}


def find_samples(options: FileOptions, given: Mapping[str, Any], panoptic: PanopticSet | None) -> Pairing:
    """`find_pairs`, for any kind of run."""
    if panoptic:
        return _of_json_files(panoptic, given)
    try:
        pairing = find_pairs(options, given)
    except ValueError as error:
        raise _for_files_of_ids(options, given) or error from None
    if options.object_ids and options.object_ids.source == "cityscapes":
        return _with_instance_ids(options, pairing, options.object_ids.sides)
    return pairing


def _for_files_of_ids(options: FileOptions, given: Mapping[str, Any]) -> InputError | None:
    """The error if the predictions would pair, but are named like the files that Cityscapes' preset skips."""
    is_chosen = given.get("pred_suffix") is not None or given.get("pred_pattern") is not None
    if options.labels.preset != "cityscapes" or is_chosen or not Path(given["pred"] or "").is_dir():
        return None
    for end, ids in _ENDS.items():
        with suppress(ValueError, OSError):
            stems = [Path(each.path).stem for each in Tree(str(given["pred"]), ()).masks]
            if not (stems and all(stem.endswith(end) for stem in stems)):
                continue
            words = stems[0].split("_")
            for suffix in ("_" + "_".join(words[first:]) for first in range(len(words) - 1, 0, -1)):
                with suppress(ValueError):
                    find_pairs(options, {**given, "pred_suffix": suffix})
                    changes: dict[str, Any] = {"pred_suffix": suffix}
                    changes |= {} if "pred" in options.stated else {"pred_ids": ids}
                    changes |= {} if options.object_ids else {"scores": ["iou", "iiou"]}
                    cause = f"the files in {given['pred']} all end in {end}, and the preset passes over those"
                    return InputError(cause, [Remedy("if they are the predictions", changes)])
    return None


def _of_json_files(panoptic: PanopticSet, given: Mapping[str, Any]) -> Pairing:
    """Images pair by their ids, which name the samples. Where those are numbers, the truth's PNGs do."""
    truth, pred = (panoptic.annotations[side] for side in SIDES)
    names = {image: Path(each.path).stem if image.isdecimal() else image for image, each in truth.items()}
    if len(set(names.values())) < len(names):
        names = {image: image for image in names}
    files = {
        side: [Found(each.path, "", names.get(image, f"image {image}")) for image, each in own.items()]
        for side, own in panoptic.annotations.items()
    }
    found = match(files, wanted := wanted_samples(given))
    if found.problems or not truth:
        lines = found.problems or ["the truth has no annotations"]
        cause = "\n  ".join([f"the images of {given['truth']} and {given['pred']} do not pair up:", *lines])
        remedies = [Remedy("they are paired by their image_id")]
        if found.lacks_only_predictions and wanted.missing == "error":
            remedies += for_missing({})
        raise InputError(cause, remedies)
    images, pairs = {name: image for image, name in names.items()}, []
    for key in found.keys:
        first, second = truth[images[key]], pred.get(images[key])
        segments = first.segments, second and second.segments
        pairs.append(Pair(key, first.path, (second or first).path, None, second is None, segments))
    scored = len({path for pair in pairs for path in pair.paths})
    skipped = set(found.missing) - set(found.keys)
    return Pairing(pairs, scored, dict.fromkeys(PASS_REASONS, 0), len(skipped))


def _with_instance_ids(options: FileOptions, pairing: Pairing, sides: tuple[str, ...]) -> Pairing:
    """The truth's instanceIds must lie beside its labels. A prediction may instead hold its own."""
    from segscore.files.objects.instance_ids import IdsOfFile, numbers_its_stuff  # Loads the readers.

    pairs, used, numbers_stuff = [], set(), numbers_its_stuff(options, pairing.predicted)
    for pair in pairing.pairs:
        beside = [_beside(pair.path(side)) if side in sides else None for side in SIDES]
        if beside[0] is None:
            name = _LABELS.sub("_instanceIds", Path(pair.truth).name)
            wanted = name if name != Path(pair.truth).name else "file of instanceIds"
            raise InputError(
                f"the truth {pair.truth} has no ids for its objects: there is no {wanted} beside it",
                [Remedy("keep gtFine's _labelIds.png and _instanceIds.png together, under those names")],
            )
        used |= {each for each in beside if each}
        objects = IdsOfFile(beside[0].name), IdsOfFile(beside[1].name if beside[1] else None, numbers_stuff)
        pairs.append(pair._replace(objects=objects))
    passed_over = pairing.passed_over | {"naming": max(pairing.passed_over["naming"] - len(used), 0)}
    return Pairing(pairs, pairing.files + len(used), passed_over, pairing.skipped)


def _beside(labels: str) -> Path | None:
    name, found = _LABELS.subn("_instanceIds", Path(labels).name)
    return path if found and (path := Path(labels).with_name(name)).is_file() else None
