"""What the counts show of inputs that were probably misread, though every value in them was valid."""

from __future__ import annotations

import warnings

from segscore.backends.errors.bad_values import for_update, labels_code
from segscore.backends.errors.readings import are_grey_codes, holds, likely_void, marks_void
from segscore.labels.presets import dataset_of
from segscore.labels.scheme import NOUNS, SIDES, Labels, ignored_whites
from segscore.scoring import formulas
from segscore.scoring.counts import Counts, as_floats, total
from segscore.storage.provenance import DROP_REASONS, Coverage
from segscore.support.arrays import AnyArray, namespace, plain
from segscore.support.errors import Code, InputError, Remedy

# A smaller prediction may well hold void and no foreground.
_MANY_PIXELS = 256
# No value that is usual for void is lower.
_FEWEST_WITH_VOID = 250


def ignored_foreground(labels: Labels, table: AnyArray, pixels: float) -> InputError | None:
    """The doubt to raise if a side has no class 1, but may hold an ignored white.

    `table` is the matrix with the missed pixels as a last column, and `pixels` is how many were given.
    """
    (right, alarms, lost), (misses, hits, lost_too) = table.tolist()
    scored, white = right + alarms + lost + misses + hits + lost_too, ignored_whites(labels)[0]
    if scored and not misses + hits + lost_too and scored < pixels:
        side, foreground = "truth", {"truth": Code("{} > 0"), "ignore": None}
    elif scored >= _MANY_PIXELS and lost_too and not alarms + hits and labels.pred_map is None:
        side, foreground = "pred", {"pred": Code("{} > 0")}
    else:
        return None
    void = labels_code(labels, f"{side}_map={{0: 0, 1: 1, {white}: None}}")
    return InputError(
        f"the {NOUNS[side]} holds no pixel of class 1, and {white} is ignored",
        [Remedy(f"if {white} is the foreground", foreground), Remedy("if it marks void", {"classes": void})],
    )


def misreading(
    labels: Labels, matrix: AnyArray, counts: Counts, coverage: Coverage | None
) -> InputError | None:
    """The likeliest way in which one side was misread, if the counts show any."""
    for step, side in ((1, "above"), (-1, "below")):
        if _is_shifted(matrix, counts, step):
            cause = f"the labels look shifted by one: most predictions are one class {side} the truth"
            return InputError(cause, _against_shift(labels, step, coverage))
    for side in SIDES:
        if indices_read_as_raw(labels, side, counts, coverage):
            return read_as_raw(labels, side, coverage)
    return void_as_a_class(labels, matrix) or _swap(labels, matrix, counts)


def _swap(labels: Labels, matrix: AnyArray, counts: Counts) -> InputError | None:
    """The doubt to raise if each of two classes has an IoU above one half with the other."""
    if counts.scored[0] < _MANY_PIXELS:
        return None
    xp = namespace(matrix)
    lies_on = plain(xp.argmax(matrix, axis=1))
    pixels, truth, pred = plain(xp.max(matrix, axis=1)), plain(counts.truth), plain(counts.pred)
    moved = {t: p for t, p in enumerate(lies_on) if t != p and 3 * pixels[t] > truth[t] + pred[p]}
    for first, second in moved.items():
        if moved.get(second) == first:
            names = f"{labels.names[first]!r} and {labels.names[second]!r}"
            cause = f"the classes {names} look swapped: each is mostly predicted as the other"
            return InputError(cause, [Remedy("check that both sides number them alike")])
    return None


def warn_of_void_as_a_class(labels: Labels, matrix: AnyArray) -> None:
    """For `evaluate`, whose caller may read nothing but one score. The warning points at that caller."""
    if doubt := void_as_a_class(labels, matrix):
        warnings.warn(str(doubt), stacklevel=3)


def void_as_a_class(labels: Labels, matrix: AnyArray) -> InputError | None:
    """The doubt to raise if the number of classes was guessed so high that it takes in the truth's void."""
    is_only_numbered = labels.truth_map is None and labels.names[-1] == str(len(labels) - 1)
    if len(labels) <= _FEWEST_WITH_VOID or not is_only_numbered:
        return None
    used = (plain(namespace(matrix).any(matrix > 0, axis=axis)) for axis in (1, 0))
    truth, pred = ({k for k, is_used in enumerate(each) if is_used} for each in used)
    void = [value for value in likely_void(truth | pred) if value in truth]
    # Among greys such as 0, 128 and 255, one that the prediction has too is a class.
    if not void or (are_grey_codes(truth) and pred.issuperset(void)):
        return None
    remedies = [Remedy(f"if {marks_void(void)}", {"ignore": sorted([*labels.ignore, *void])})]
    if len(truth - {0}) == 1:
        remedies.insert(0, Remedy("if it is the foreground, score the masks as two classes"))
    return InputError(
        f"the truth {holds(void)}, far from any other, and that was scored as a class", remedies
    )


def _is_shifted(matrix: AnyArray, counts: Counts, step: int) -> AnyArray:
    """Whether the counts lie in the diagonal `step` (1 or -1) columns to the right of the true one.

    That takes most pixels or most classes, and at least two classes, so that one confusion cannot do it.
    """
    xp = namespace(matrix)
    beside = as_floats(xp.linalg.diagonal(matrix, offset=step))
    truth = counts.truth[:-1] if step > 0 else counts.truth[1:]
    moved, present = (xp.sum(xp.astype(each, xp.int64)) for each in (2 * beside > truth, truth > 0))
    return (moved >= 2) & ((2 * moved > present) | (2 * xp.sum(beside) > counts.scored[0]))


def read_as_raw(labels: Labels, side: str, coverage: Coverage | None) -> InputError:
    """What to say where `indices_read_as_raw` holds."""
    cause = (
        f"the {NOUNS[side]} was read as raw ids, but holds only class indices, many of them void as raw ids"
    )
    return InputError(cause, [_other_ids(labels, side, "index", coverage)])


def indices_read_as_raw(labels: Labels, side: str, counts: Counts, coverage: Coverage | None) -> bool:
    """Whether a side that was read as raw ids holds only class indices, and scores as if it were misread."""
    raw, classes = getattr(labels, f"{side}_map"), len(labels)
    if getattr(labels, f"{side}_ids") != "raw" or raw is None or not (coverage or labels.preset):
        return False
    if formulas.pixel_accuracy(counts) > 0.5:
        return False
    low = {value: index for value, index in raw.items() if 0 <= value < classes}
    scored = float(counts.scored[0])
    if side == "pred":
        if coverage and coverage.empty:  # Their pixels are missed too.
            return False
        found, void = counts.pred, scored - float(total(counts.pred))
    else:
        found = counts.truth
        void = coverage.dropped[:, DROP_REASONS.index("ignored")].sum() if coverage else 0
    # Where raw ids are the indices plus one, the counts show a shift instead.
    sparse = list(low.values()).count(None) > 1
    return sparse and void > scored / 10 and all(k in low.values() for k in range(classes) if found[k] > 0)


def _against_shift(labels: Labels, step: int, coverage: Coverage | None) -> list[Remedy]:
    """Under a preset whose raw ids are the indices plus one, the encodings that would undo a shift."""
    dataset = dataset_of(labels)
    if not dataset or (dataset.raw.truth_map or {}).get(1) != 0:
        return [Remedy("check whether one side counts from 0 and the other from 1")]
    wanted = {"truth": "index", "pred": "raw"} if step > 0 else {"truth": "raw", "pred": "index"}
    given = {side: getattr(labels, f"{side}_ids") for side in SIDES}
    flipped = [side for side in SIDES if {given[side], wanted[side]} == {"raw", "index"}]
    return [_other_ids(labels, side, wanted[side], coverage) for side in flipped]


def _other_ids(labels: Labels, side: str, ids: str, coverage: Coverage | None) -> Remedy:
    words = f"if the {NOUNS[side]} holds {ids} ids"
    remedy = Remedy(words, {f"{side}_ids": ids})
    return remedy if coverage else for_update(labels, remedy)
