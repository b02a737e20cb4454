"""Patterns with `{class}`, for sides that have a file for each class, as TotalSegmentator writes them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from segscore.files.options import FileOptions
from segscore.files.pairing.listing import Found, Tree, promoted
from segscore.files.pairing.names import comparable, extension, stem
from segscore.files.pairing.pairs import Pair, Pairing, find_pairs, wanted_samples
from segscore.files.pairing.patterns import ANY, CLASS, ID, normal_form, parse_pattern
from segscore.files.pairing.remedies import MISSING_WAYS
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.errors import Code, InputError, Remedy, abridge


class Structures(NamedTuple):
    """The files of one side that its pattern takes."""

    # One file for each sample, which stands for all of them while the sides are paired.
    samples: list[Found]
    # By the path of that file, the sample's paths by class.
    paths: dict[str, dict[str, str]]
    # Whether the pattern has no id, so that the folder is one sample.
    is_one_sample: bool

    @property
    def classes(self) -> list[str]:
        """Those that some sample has, with numbers in names in their order: rib_2 before rib_10."""
        found = {name for own in self.paths.values() for name in own}
        return sorted(
            found, key=lambda name: (re.sub(r"\d+", lambda number: number[0].zfill(20), name), name)
        )


def sides_with_structures(given: Mapping[str, Any]) -> list[str]:
    """The sides whose pattern, among the keywords of `evaluate`, has `{class}`."""
    patterns = {side: given.get(f"{side}_pattern") for side in SIDES}
    return [side for side, text in patterns.items() if isinstance(text, str) and CLASS in text]


def find_structures(side: str, given: Mapping[str, Any], classes: Sequence[str] | None) -> Structures:
    """The files of the `classes`, or of all that are found."""
    root, text = given[side], given[f"{side}_pattern"]
    path = normal_form(text)
    parse_pattern(text.replace(CLASS, "class" if ID in text else ID))  # For its checks.
    if not Path(root).is_dir():
        raise ValueError(f"the {NOUNS[side]} {root} is no folder, which a pattern with {CLASS} needs")
    by_name = {comparable(name): name for name in classes or ()}
    longest_first = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
    # Where no classes are named, they may differ in how much of a name they take for the class.
    readings = [_regex(stem(path), longest_first or "[^/]+", own) for own in ("[^/]+?", "[^/]+")]
    if not classes:
        readings[1] = _regex(stem(path), "[^/]+?", "[^/]+")
    folders = [
        str(given[each]) for each in (*SIDES, "mask") if given.get(each) and Path(given[each]).is_dir()
    ]
    matches = {}
    for file in Tree(str(root), folders).masks:
        name = file.folder + stem(file.name)
        if file.name.lower().endswith(extension(path)) and (found := readings[0].fullmatch(name)):
            if not classes and (other := readings[1].fullmatch(name)) and other["class"] != found["class"]:
                cause = f"by the pattern {text!r}, the class of {file.path} could be {found['class']!r} or "
                raise InputError(
                    f"{cause}{other['class']!r}", [Remedy("to name them", {"classes": Code("NAMES")})]
                )
            matches[file] = found
    samples: dict[tuple[str, str], dict[str, str]] = {}
    for file in promoted(list(matches)):
        if file.is_readable:
            found = matches.get(file) or matches[file._replace(is_readable=False)]
            own = samples.setdefault((found["above"], found.groupdict().get("id", "")), {})
            if (first := own.setdefault(by_name.get(found["class"], found["class"]), file.path)) != file.path:
                raise ValueError(f"the {NOUNS[side]} has two files for one class: {first} and {file.path}")
    if not samples:
        of = f", for any of the classes {abridge(classes)}" if classes else ""
        raise ValueError(f"no file in {root} fits {text!r}, the {NOUNS[side]}'s pattern{of}")
    if ID not in text and len(samples) > 1:
        raise ValueError(f"the pattern {text!r} fits files in several folders of {root}, so it needs an {ID}")
    firsts = {key: min(own.values()) for key, own in samples.items()}
    return Structures(
        [Found(first, above, name + extension(first)) for (above, name), first in firsts.items()],
        {first: samples[key] for key, first in firsts.items()},
        ID not in text,
    )


def _regex(pattern: str, classes: str, ids: str) -> re.Pattern[str]:
    """For a whole path without its extension. A field that comes again must be the same."""
    fields, parts = {CLASS: classes, ID: ids}, ["(?P<above>(?:[^/]+/)*)"]
    for part in re.split(r"(\{id\}|\{class\}|\*)", pattern):
        if part in (ID, CLASS):
            parts.append(f"(?P<{part[1:-1]}>{fields.pop(part)})" if part in fields else f"(?P={part[1:-1]})")
        else:
            parts.append("[^/]*?" if part == ANY else re.escape(part))
    return re.compile("".join(parts))


def pair_samples(options: FileOptions, given: Mapping[str, Any], found: Mapping[str, Structures]) -> Pairing:
    """One pair for each sample, in which a side with a file for each class has one of those."""
    keywords = {**given, **{f"{side}_pattern": None for side in found}}
    keywords |= {side: own.samples[0].path for side, own in found.items() if own.is_one_sample}
    try:
        chosen = {side: own.samples for side, own in found.items() if not own.is_one_sample}
        pairing = find_pairs(options, keywords, chosen=chosen)
    except InputError as error:  # These sides have their patterns already.
        fixed = {f"{side}_{kind}" for side in found for kind in ("pattern", "suffix")}
        raise InputError(
            error.cause, [each for each in error.remedies if fixed.isdisjoint(each.options)]
        ) from None
    if "truth" in found and found["truth"].is_one_sample:
        pairing = pairing._replace(
            pairs=[pairing.pairs[0]._replace(key=Path(given["truth"]).absolute().name)]
        )
    return pairing


def pair_channels(
    samples: Pairing, found: Mapping[str, Structures], classes: Mapping[int, str], given: Mapping[str, Any]
) -> tuple[Pairing, Pairing]:
    """The samples that are scored, and one pair for each of their `classes`, which are given by channel."""
    missing, kept, pairs = wanted_samples(given).missing, [], []
    lacking: dict[str, list[str]] = {side: [] for side in found}
    for sample in samples.pairs:
        own = [_of_channel(sample, found, channel, name) for channel, name in classes.items()]
        for side in found:
            lacking[side] += [
                f"{classes[each.channel or 0]} of {sample.key}" for each in own if side in each.empty
            ]
        if missing != "skip" or not any(each.empty for each in own):
            kept.append(sample)
            pairs += own
    if not kept or (missing == "error" and any(lacking.values())):
        raise _lacking(lacking, [way for way in MISSING_WAYS if kept or way != missing])
    files = len({path for pair in pairs for path in pair.paths})
    # Pairing took all but one file of each sample for strangers.
    naming = max(samples.passed_over["naming"] + samples.files - files, 0)
    passed_over, skipped = samples.passed_over | {"naming": naming}, len(samples.pairs) - len(kept)
    scored = Pairing(kept, files, passed_over, samples.skipped + skipped)
    return scored, scored._replace(pairs=pairs)


def _of_channel(sample: Pair, found: Mapping[str, Structures], channel: int, name: str) -> Pair:
    """Where a class has no file, that of the sample stays, and gives the empty mask its grid."""
    sides = [side for side in found if not (side == "pred" and sample.is_missing)]
    paths = {side: found[side].paths[sample.path(side)].get(name) for side in sides}
    truth, pred = (paths.get(side) or sample.path(side) for side in SIDES)
    return sample._replace(
        key=f"{sample.key}/{channel}",
        truth=truth,
        pred=truth if sample.is_missing else pred,
        mask=truth if sample.mask == sample.truth else sample.mask,
        channel=channel,
        empty=tuple(side for side, path in paths.items() if path is None),
    )


def _lacking(lacking: Mapping[str, Sequence[str]], ways: Collection[str]) -> InputError:
    lines = [
        f"the {NOUNS[side]} lacks {len(own):,}: {abridge(own, 4)}" for side, own in lacking.items() if own
    ]
    words = {
        "skip": "to leave out the samples that lack any",
        "empty": "if a file that is missing is an empty mask",
    }
    remedies = [Remedy(words[way], {"missing": way}) for way in ways]
    cause = "\n  ".join(["some samples have no file for some classes:", *lines])
    return InputError(cause, [*remedies, Remedy("or name only the classes that all samples have")])
