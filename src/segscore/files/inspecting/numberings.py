"""What the values of some files could mean, where no dataset says.

To know another kind of data, add its guess to `plain_guesses`, or its cause to `why_no_classes`.
Each guess is scored on real pixels before it is offered.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from segscore.backends.errors.readings import (
    MOST_LEVELS,
    THRESHOLDS,
    are_grey_codes,
    likely_void,
    marks_void,
    threshold_for,
)
from segscore.files.inspecting.guess import Guess
from segscore.files.inspecting.reading.census import Census, SideCensus
from segscore.files.inspecting.reading.tally import has_data
from segscore.files.inspecting.renumbering import Renumbering
from segscore.files.options import AUTO
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES, WHITES


def why_no_classes(census: Census) -> str | None:
    """Why the values cannot be taken for classes, one each, though that might run."""
    truth, pred = (census.sides[side] for side in SIDES)
    for side, found in census.sides.items():
        if "one-hot" in found.traits and len(found.values) <= 2:
            return f"the {NOUNS[side]} is one-hot, with a channel for each class; save the argmax of those"
    # Noise of many classes looks the same, but then so does the other side.
    if "photograph" in truth.traits and len(truth.values) > 2 * len(pred.values):
        return "the truth looks like photographs or scans, and not like masks"
    is_noise = "photograph" in pred.traits and len(pred.values) > 2 * len(truth.values)
    if is_noise or (holds_scores(pred) and not holds_scores(truth)):
        return "the prediction holds scores or photographs, and not classes"
    for side, found in census.sides.items():
        if not found.is_complete or holds_scores(found):
            return f"the {NOUNS[side]} holds more values than masks have classes"
    return None


def holds_scores(found: SideCensus) -> bool:
    """Whether a side has fractions, or levels of grey that run from black up to white."""
    values = found.numbers
    if found.colors or not values:
        return False
    if any(isinstance(value, float) for value in values) or "lossy" in found.traits or not found.is_complete:
        return True
    if len(values) <= MOST_LEVELS or values[-1] not in WHITES:
        return False
    black, white = found.values[0], found.values[values[-1]]
    between = found.values.total() - black - white
    # A white that lies apart is void, unless the rest are rare greys of a smoothed rim.
    is_rim = 2 * values[-2] > values[-1] and white > between
    return black + white > between and (is_rim or not likely_void(values))


def plain_guesses(base: Guess, census: Census, renumbering: Renumbering | None) -> Iterator[Guess]:
    """The guesses that need no preset and no label list, the simplest first."""
    if any(found.colors for found in census.sides.values()):
        return
    values = {side: census.sides[side].numbers for side in SIDES}
    is_soft = _has_many_more_levels(values["pred"], values["truth"])
    if not why_no_classes(census) and not (is_soft and values["pred"][-1] > 127):
        yield from _numbered(base, census, values["truth"], values["pred"], renumbering)
    if not {"one-hot", "photograph"} & census.sides["truth"].traits:
        yield from _two_classes(base, census, values)
        yield from _two_levels(base, census, values)
        yield from _mixed_foregrounds(base, census)


def _has_many_more_levels(values: list[Any], other: list[Any]) -> bool:
    return len(values) > MOST_LEVELS and len(set(other) - set(likely_void(other))) <= 2


def _is_smoothed(pred: list[Any], truth: list[Any]) -> bool:
    """Whether a prediction's values other than 0 are greys, as between the black and the white of a mask."""
    if _has_many_more_levels(pred, truth):
        return bool(pred[-1] > 127)
    return len(pred) > 1 and pred[-1] in WHITES and are_grey_codes([0, *pred]) and len(set(truth) - {0}) == 1


def _two_classes(base: Guess, census: Census, values: Mapping[str, list[Any]]) -> Iterator[Guess]:
    """A background of 0, and on each side one foreground value or else scores."""
    options: dict[str, Any] = {"classes": None, "binary": True}
    words = []
    for side in SIDES:
        own = [value for value in values[side] if value]
        is_soft = side == "pred" and _is_smoothed(own, values["truth"])
        if holds_scores(census.sides[side]) or is_soft:
            options[THRESHOLDS[side]] = threshold = threshold_for(values[side])
            if own and threshold >= own[-1]:
                return
            words.append(f"the {NOUNS[side]} holds scores")
            continue
        void = [value for value in likely_void(own) if len(own) > 1 or value < 0]
        if side == "truth" and len(own) == 2 and are_grey_codes(values[side]) and len(values["pred"]) == 2:
            void = own[:1]  # A trimap, whose grey is the rim that nobody labelled.
        if len(own) - len(void) > 1 or (void and 0 not in values[side]):
            return
        if void and not set(void) <= set(options.get("ignore", ())):
            options["ignore"] = sorted({*void, *options.get("ignore", ())})
            words.append(marks_void(void))
        if side == "pred" and len(own) == 1 and own[0] in options.get("ignore", ()):
            options["threshold"] = 0
    foregrounds = {value for side in SIDES for value in values[side]} - {0, *options.get("ignore", ())}
    # Two small numbers are as likely to be two classes.
    needs_proof = not words and len(foregrounds) > 1 and not are_grey_codes({0, max(foregrounds)})
    yield base.then(
        f"if {' and '.join(words)}" if words else "if each side has one foreground", options, needs_proof
    )


def _two_levels(base: Guess, census: Census, values: Mapping[str, list[Any]]) -> Iterator[Guess]:
    """Two other values on each side, such as 0 and 2 against 1 and 2, or -1 and 1.

    Files from several sources may each have a background of their own.
    """
    truth, pred = (values[side] for side in SIDES)
    if not all(_has_two_levels(census, side) for side in SIDES) or not (truth[-2] or pred[-2]):
        return
    if truth != pred or truth[0] < 0:
        options = {"classes": None, "binary": True} | {
            THRESHOLDS[side]: max(values[side][-2], 0) for side in SIDES
        }
        yield base.then(
            "if the higher of each file's two values is the foreground", options, needs_proof=True
        )


def _has_two_levels(census: Census, side: str) -> bool:
    """Whether a side has two values, or else each of its files has the highest and one of two others."""
    values = census.sides[side].numbers
    if len(values) != 3:
        return len(values) == 2
    held: dict[str, set[Any]] = defaultdict(set)
    for pair, window in census.excerpts:
        image = window.images[SIDES.index(side)]
        held[pair.key].update(np.unique(image.first_channel[has_data(image)]).tolist())
    return all(len(each) == 2 and values[-1] in each for each in held.values())


def _mixed_foregrounds(base: Guess, census: Census) -> Iterator[Guess]:
    """Masks of 0 and 1 among masks of 0 and 255, which would pass for two classes and void."""
    mixed = []
    for which, side in enumerate(SIDES):
        values = census.sides[side].numbers
        if len(values) > 2:
            held = (each.window.images[which].values for each in census.excerpts)
            if values != [0, 1, 255] or any((each == 1).any() and (each == 255).any() for each in held):
                return
            mixed.append(side)
    if mixed:
        options = {"classes": None, "binary": True} | {THRESHOLDS[side]: 0 for side in mixed}
        yield base.then("if the foreground is 1 in some files and 255 in others", options)


def _is_black_and_grey(values: list[int]) -> bool:
    return len(values) == 2 and values[0] == 0 and are_grey_codes(values)


def _numbered(
    base: Guess, census: Census, truth: list[int], pred: list[int], renumbering: Renumbering | None
) -> Iterator[Guess]:
    """Each value is a class, or void, on both sides alike or with one of them counted from 1."""
    both = sorted({*truth, *pred})
    void = likely_void(both)
    # Black and one grey are a background and a foreground, unless a prediction found no more than those.
    found_little = _is_black_and_grey(pred) and pred[1] in truth and len(truth) > 3
    if _is_black_and_grey(truth) or (_is_black_and_grey(pred) and not found_little):
        return
    is_grey = void and 0 < void[0] < 256 and void[0] not in census.sides["truth"].tags
    if len(both) > 2 and are_grey_codes(both) and is_grey:
        yield base.then("if each grey is a class", {"classes": both[-1] + 1})
    for side, own, other in (("truth", truth, pred), ("pred", pred, truth)):
        if "palette greys" in census.sides[side].traits and other:
            options = {
                "classes": max(len(own), max(set(other) - set(void), default=0) + 1),
                f"{side}_palette": "index",
            }
            yield base.then(
                f"if the {NOUNS[side]}'s palette only displays its indices", options, needs_proof=True
            )
    truth, pred = ([value for value in each if value not in void] for each in (truth, pred))
    # Void beside one class, or several negative numbers that are predicted, are no void.
    if len(truth) > bool(void) and sum(value < 0 for value in census.sides["pred"].values) < 2:
        base = base.then(f"if {marks_void(void)}", {"ignore": void}) if void else base
        if not (renumbering and renumbering.is_certain):
            alike = base._replace(needs_company=base.needs_company or bool(renumbering))
            yield from _alike(alike, census.sides["truth"], truth, pred)
        # Where both start at 0, it takes the pixels to tell a shift from a gap.
        if not renumbering or renumbering.is_certain or truth[0] != pred[0]:
            yield from _one_based(base, truth, pred)
        yield from _merged(base, truth, pred)


def _merged(base: Guess, truth: list[int], pred: list[int]) -> Iterator[Guess]:
    """One side has only a foreground, where the other tells several classes apart."""
    for side, own, other in (("truth", truth, pred), ("pred", pred, truth)):
        if other == [0, 1] and len(own) > 2 and own[0] == 0 and "pred_axis" not in base.options:
            options = {"classes": None, "binary": True, THRESHOLDS[side]: 0}
            merged = base.then(f"if all classes of the {NOUNS[side]} but 0 are one foreground", options)
            yield merged._replace(needs_company=True)


def _alike(base: Guess, found: SideCensus, truth: list[int], pred: list[int]) -> Iterator[Guess]:
    """Both sides have the same value for each class. Neither list has the void values."""
    both, has_argmax = {*truth, *pred}, "pred_axis" in base.options
    top = max(*both, base.options["classes"] - 1)  # There are at least two, or one for each score.
    # Sparse codes such as 10, 20 and 30 would otherwise be listed among many classes that are absent.
    is_sparse = top + 1 > 2 * len(both) + 8 and not has_argmax
    classes = AUTO if is_sparse else top + 1
    if len(both) > 3 and any(truth) and any(pred) and set(truth).isdisjoint(set(pred) - {0}):
        return  # They have no class in common.
    # Void is often the first number or the last, and is then the commonest that a model never gives.
    unpredicted = set(truth) - set(pred) if len(pred) > 1 and not has_argmax else set()
    commonest = max(unpredicted - {0}, key=found.values.__getitem__, default=None)
    doubted = sorted(unpredicted & ({0, top} if commonest == top else {0}))
    words = f"if nothing is predicted as {' or '.join(map(str, doubted))}, but each value is a class"
    yield base.then(words if doubted else "", {"classes": classes})
    for value in doubted:
        fewer = top if value == top and not is_sparse else classes
        ignore = sorted([*base.options.get("ignore", ()), value])
        dropping = base.then(f"if {marks_void([value])}", {"classes": fewer, "ignore": ignore})
        yield dropping._replace(needs_company=True)


def _one_based(base: Guess, truth: list[int], pred: list[int]) -> Iterator[Guess]:
    """One side numbers the classes from 1, and may have 0 for void."""
    for side, own, other in (("truth", truth, pred), ("pred", pred, truth)):
        if own and own[-1] > 1 and (other or own[0] > 0):
            # Ranges such as 1 to 8 and 0 to 7 speak for it, however poor the prediction is.
            is_one_higher = not other or (other[0] == 0 and own[-1] == other[-1] + 1)
            is_likely = is_one_higher and (own[0] > 0 or side == "truth")
            classes = max(own[-1], max(other, default=0) + 1, base.options["classes"])
            options = {"classes": classes, f"{side}_ids": ONE_BASED}
            yield base.then(f"if only the {NOUNS[side]} numbers the classes from 1", options, not is_likely)
