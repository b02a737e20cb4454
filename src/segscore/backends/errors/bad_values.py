"""The errors for values that cannot be counted, with their remedies in the words of `update`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from segscore.backends.errors.readings import THRESHOLDS, Survey, likely_readings, stray_cause, whole_numbers
from segscore.backends.form import MATRIX, Form
from segscore.backends.inputs.views import PRED, WEIGHTS
from segscore.labels.presets import dataset_of
from segscore.labels.scheme import ONE_BASED, SIDES, Labels
from segscore.support.errors import Code, InputError, Remedy, abridge

_NAN = "logits hold NaN at a scored pixel"
_OVERLAP = "channels that overlap (several are equal at the top)"
_PER_CHANNEL = Remedy("if a pixel can have several classes, score it with MultiLabel")


class LabelError(InputError):
    """A scored pixel holds a value that is no class. `side` is "truth" or "pred"."""

    def __init__(self, cause: str, remedies: Sequence[Remedy], side: str, values: Sequence[float]) -> None:
        super().__init__(cause, remedies)
        self.side, self.values = side, tuple(values)


def describe(
    labels: Labels, which: int, values: Sequence[float] | None, survey: Survey | None = None
) -> InputError:
    """The error for input `which` (truth, prediction, weights). `values` is None if it holds scores."""
    if values is not None and which == WEIGHTS:
        rule = "weights must be finite and not negative, and fit an int64 if whole"
        return InputError(f"{rule}, but hold {abridge(values)}")
    if values is not None:
        return _bad_labels(labels, SIDES[which], whole_numbers(values), survey)
    if which == PRED:
        return InputError(_NAN)
    return not_one_hot(overlapping=None)


def for_form(error: InputError, form: Form) -> InputError:
    """An error of `describe`, in the words and with the remedies that suit a table of another form."""
    if form.kind == "calibration" and error.cause == _NAN:
        return InputError("a scored pixel has NaN, infinite logits, or a probability outside 0 to 1")
    if form != MATRIX:
        known = {"ignore", "truth", "weights"}
        known |= {"pred", "logits", "threshold"} if form.has_masks else {"classes"}
        error.remedies = tuple(
            each
            for each in error.remedies
            if known >= each.options.keys() and not (form.has_masks and "Labels(" in each.words)
        )
    return error


def not_one_hot(overlapping: bool | None, axis: int | None = None) -> InputError:
    """The error for one-hot truth that names no class at some pixel. A GPU does not say why."""
    if overlapping:
        return InputError(f"one-hot truth has {_OVERLAP}", [_PER_CHANNEL])
    cause = "one-hot truth has a pixel with NaN or no positive entry"
    void = Remedy("if empty pixels are void, drop them with a mask")
    if axis is not None:
        void = Remedy("if empty pixels are void", {"weights": Code(f"truth.sum({axis}) > 0")})
    remedies = [Remedy("if empty pixels are the background, give it a channel in both inputs"), void]
    if overlapping is None:
        return InputError(f"{cause}, or with {_OVERLAP}", [_PER_CHANNEL, *remedies])
    return InputError(cause, remedies)


def _bad_labels(labels: Labels, side: str, values: Sequence[float], survey: Survey | None) -> LabelError:
    dataset = dataset_of(labels)
    if any(isinstance(value, float) for value in values):
        remedies = _for_fractions(labels, side, values)
    else:
        survey = survey or Survey({"truth": (), "pred": (), side: values}, {})
        remedies = [for_update(labels, each) for each in likely_readings(labels, dataset, survey)]
    fallback = Remedy(f"map every value to a class or to None, with Labels(..., {side}_map=)")
    if not remedies and isinstance(values[0], int):
        remedies = [fallback]
    return LabelError(f"{side} {stray_cause(labels, dataset, side, values)}", remedies, side, values)


def _for_fractions(labels: Labels, side: str, values: Sequence[float]) -> list[Remedy]:
    """The remedies for labels that are no whole numbers."""
    if not any(map(math.isfinite, values)):
        if side == "truth" and math.isnan(values[0]):
            return [Remedy("if NaN marks void pixels", {"weights": Code("truth == truth")})]
        return []
    if side == "truth":
        return [Remedy("resize masks with nearest neighbours, since other filters mix their labels")]
    if len(labels) != 2:
        return [Remedy("scores per class go in as logits, and masks are resized with nearest neighbours")]
    probabilities = all(0 <= value <= 1 for value in values)
    options = {"logits": Code("pred"), "threshold": 0.5 if probabilities else 0, "pred": None}
    return [Remedy(f"if it holds {'probabilities' if probabilities else 'logits'}", options)]


def for_update(labels: Labels, remedy: Remedy) -> Remedy:
    """A remedy with the options of `evaluate`, for arrays, whose encodings are part of their labels."""
    options = dict(remedy.options)
    for side, name in THRESHOLDS.items():
        if name in options:
            options[side] = Code(f"{{}} > {options.pop(name)}")
            if side == "truth" and (void := options.get("ignore", labels.ignore)):
                options["weights"] = Code(" & ".join(f"(truth != {value})" for value in void))
    ids = {side: options.pop(f"{side}_ids") for side in SIDES if f"{side}_ids" in options}
    if ONE_BASED in ids.values():
        shift = f"{{0: None}} | {{k + 1: k for k in range({len(labels)})}}"
        options["classes"] = labels_code(labels, ", ".join(f"{side}_map={shift}" for side in ids))
    elif ids and (dataset := dataset_of(labels)):
        ids = {side: ids.get(side, getattr(labels, f"{side}_ids")) for side in SIDES}
        source = f"segscore.preset({labels.preset!r}, truth={ids['truth']!r}, pred={ids['pred']!r})"
        kept = _other_arguments(labels, dataset.raw, ("ignore", "groups", "absent", "mean_over"))
        options["classes"] = Code(f"{source}.replace({', '.join(kept)})" if kept else source)
    return Remedy(remedy.words, options)


def labels_code(labels: Labels, maps: str) -> Code:
    """Python for these labels with further maps, which keeps all else that changes a score."""
    plain = Labels(len(labels))
    names = len(labels) if labels.names == plain.names else list(labels.names)
    scoring = "ignore", "truth_map", "pred_map", "groups", "absent", "mean_over"
    kept = _other_arguments(labels, plain, scoring)
    return Code(f"segscore.Labels({', '.join([repr(names), *kept, maps])})")


def _other_arguments(labels: Labels, base: Labels, names: Sequence[str]) -> list[str]:
    """Those of the named arguments in which `labels` differ from `base`, each as `name=value`."""
    arguments, differences = labels.arguments(), labels.differences(base)
    return [f"{name}={arguments[name]!r}" for name in names if name in differences]


def keeping_weights(error: InputError) -> InputError:
    """The error of an update that has weights, which a remedy's own weights must not replace."""

    def combined(remedy: Remedy) -> Remedy:
        if mask := remedy.options.get("weights"):
            return replace(remedy, options={**remedy.options, "weights": Code(f"{{}} * ({mask.text})")})
        return remedy

    error.remedies = tuple(map(combined, error.remedies))
    return error
