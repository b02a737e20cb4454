"""The catalogue of scores. Every output, interval, comparison and adapter reads it.

To add a score, write its formula in `formulas`, and give it a row and an attribute here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from math import inf, nan
from typing import Any, Literal, NamedTuple, TypeAlias

from segscore.scoring import binned_formulas, formulas, object_formulas
from segscore.scoring.counts import Counts
from segscore.storage.columns import Measure, name_of
from segscore.support.arrays import AnyArray, Array

# One value per class; the mean of those; the formula on the counts of all classes added up; or one value
# from the counts of all classes. The last three are *headline* scores.
Kind: TypeAlias = Literal["per class", "class mean", "micro average", "overall"]


class Score(NamedTuple):
    """One row of the catalogue."""

    name: str
    title: str
    # A function of `Counts`; or for the rows of `OF_BINS`, of what `binned_formulas` says.
    formula: Callable[[Any], AnyArray]
    kind: Kind = "per class"
    bounds: tuple[float, float] = (0.0, 1.0)
    better: Literal["higher", "lower", "nearer zero", "neither"] = "higher"
    unit: Literal["length", "volume"] | None = None
    # The measure whose columns the formula reads, another that will do, and a setting that it must have.
    measure: str | None = None
    or_measure: str | None = None
    setting: str | None = None
    # Its columns of totals that stand for TP, TP + FN and TP + FP. Without them it exists only per sample.
    totals: tuple[str, ...] = ()
    # Whether it has a value for a class that is in neither input, and whether outputs count the empty cases.
    keeps_absent: bool = False
    counts_empty: bool = False
    # The name and title of its class mean, unless they begin with "mean"; and whether it has a micro average.
    mean: tuple[str, str] | None = None
    has_micro: bool = False
    # The side without which the formula is 0/0, though the class has errors. See `means.under_policy`.
    needs: Literal["truth", "pred"] | None = None
    # What a sample looks like that is as wrong as can be. See `SummedScore.extremes`.
    failure: Literal["misses", "false alarms", "negatives as positives", "one class"] = "misses"
    # For a class mean over only some classes of `Panoptic`: whether those are its things or its stuff.
    among: Literal["things", "stuff"] | None = None
    # The formula in words, unless that is the function's docstring.
    words: str = ""

    @property
    def definition(self) -> str:
        """The formula as a reader knows it."""
        return " ".join((self.words or self.formula.__doc__ or "").split())

    def giver(self, measures: Iterable[Measure]) -> Measure | None:
        """The one of some measures that gives the score."""
        return next((each for each in measures if name_of(each) in (self.measure, self.or_measure)), None)

    def narrowed(self, classes: Collection[int], measures: Iterable[Measure]) -> Collection[int]:
        """Those of the classes in the means that this score's mean is over."""
        things = getattr(self.giver(measures), "things", ())
        return [k for k in classes if (k in things) == (self.among == "things")] if self.among else classes

    def merit(self, values: AnyArray) -> AnyArray:
        """Values of the score, turned so that a higher one is better. They are NaN if none is better."""
        if self.better == "higher":
            return values
        if self.better == "lower":
            return -values
        return -abs(values) if self.better == "nearer zero" else values * nan

    @property
    def is_pooled(self) -> bool:
        """Whether a whole run has it, apart from the means over its samples."""
        return self.measure is None or bool(self.totals)

    @property
    def is_bounded(self) -> bool:
        """Whether it has a worst and a best value."""
        return -inf < self.bounds[0] and self.bounds[1] < inf

    @property
    def worst_and_best(self) -> tuple[float, float]:
        """The bounds, in that order."""
        low, high = self.bounds
        return (high, low) if self.better == "lower" else (low, high)


def _column(name: str, title: str, words: str, **fields: Any) -> Score:
    """The row of a score that is the measure's column of the same name."""
    return Score(name, title, lambda counts: counts.columns[name], words=words, **fields)


def _band_iou(counts: Counts) -> AnyArray:
    """TP / (TP + FP + FN), of the pixels that lie within the band width of the class's edge"""
    return _iou_of(counts, _BANDS)


def _instance_iou(counts: Counts) -> AnyArray:
    """TP / (TP + FP + FN), where TP and FN weigh each pixel by its class's average size over its object's"""
    return _iou_of(counts, _INSTANCES)


def _iou_of(counts: Counts, totals: tuple[str, ...]) -> AnyArray:
    """The IoU of the columns that stand for TP, TP + FN and TP + FP."""
    hits, truth, pred = (counts.columns[name] for name in totals)
    return formulas.iou(Counts(hits, truth, pred, counts.scored))


# The fields that several scores of a measure share.
_VOLUME: dict[str, Any] = {"bounds": (0.0, inf), "unit": "volume", "measure": "Volume", "keeps_absent": True}
_SURFACE: dict[str, Any] = {"measure": "Surface", "counts_empty": True}
_DISTANCE: dict[str, Any] = {**_SURFACE, "bounds": (0.0, inf), "unit": "length", "better": "lower"}
_BANDS = "band_hits", "band_truth", "band_pred"
_INSTANCES = "instance_hits", "instance_truth", "instance_pred"
_OBJECTS: dict[str, Any] = {"measure": "Objects", "totals": object_formulas.OBJECTS}
_PANOPTIC: dict[str, Any] = {**_OBJECTS, "measure": "Panoptic"}
_LESIONS: dict[str, Any] = {"measure": "Lesions", "keeps_absent": True}

_ROWS = (
    Score("iou", "IoU", formulas.iou, mean=("miou", "mIoU"), has_micro=True),
    Score("dice", "Dice", formulas.dice, has_micro=True),
    Score("precision", "precision", formulas.precision, has_micro=True, needs="pred", failure="false alarms"),
    Score(
        "recall",
        "recall",
        formulas.recall,
        mean=("mean_accuracy", "mean accuracy"),
        has_micro=True,
        needs="truth",
    ),
    Score("specificity", "specificity", formulas.specificity, failure="negatives as positives"),
    Score("npv", "negative predictive value", formulas.npv),
    Score("fpr", "false-positive rate", formulas.fpr, better="lower", failure="negatives as positives"),
    Score("balanced_accuracy", "balanced accuracy", formulas.balanced_accuracy, needs="truth"),
    Score("pixel_accuracy", "pixel accuracy", formulas.pixel_accuracy, "overall"),
    Score("fw_iou", "frequency-weighted IoU", formulas.fw_iou, "overall"),
    Score("kappa", "kappa", formulas.kappa, "overall", (-1.0, 1.0), failure="one class"),
    Score("mcc", "MCC", formulas.mcc, "overall", (-1.0, 1.0), failure="one class"),
    _column("truth_volume", "true volume", "(TP + FN) x the size of a pixel", better="neither", **_VOLUME),
    _column(
        "pred_volume", "predicted volume", "(TP + FP) x the size of a pixel", better="neither", **_VOLUME
    ),
    Score(
        "volume_difference",
        "volume difference",
        lambda counts: counts.columns["pred_volume"] - counts.columns["truth_volume"],
        words="pred_volume - truth_volume",
        better="nearer zero",
        **_VOLUME,
    )._replace(bounds=(-inf, inf)),
    Score(
        "absolute_volume_difference",
        "absolute volume difference",
        lambda counts: abs(counts.columns["pred_volume"] - counts.columns["truth_volume"]),
        words="|pred_volume - truth_volume|",
        better="lower",
        **_VOLUME,
    ),
    _column("hd", "HD", "the largest distance from either surface to the other", **_DISTANCE),
    _column(
        "hd95", "HD95", "the 95th percentile of the distances from each surface to the other", **_DISTANCE
    ),
    _column(
        "assd", "ASSD", "the mean distance to the other surface, over both surfaces together", **_DISTANCE
    ),
    _column("masd", "MASD", "the mean of the two surfaces' mean distances to the other", **_DISTANCE),
    _column(
        "nsd",
        "NSD",
        "the share of both surfaces that is within the tolerance of the other",
        setting="tolerance",
        **_SURFACE,
    ),
    Score("boundary_iou", "Boundary IoU", _band_iou, measure="Boundary", totals=_BANDS),
    Score("object_f1", "object F1", object_formulas.f1, **_OBJECTS),
    Score("object_precision", "object precision", object_formulas.precision, needs="pred", **_OBJECTS),
    Score("object_recall", "object recall", object_formulas.recall, needs="truth", **_OBJECTS),
    Score("object_accuracy", "object accuracy", object_formulas.accuracy, **_OBJECTS),
    Score("pq", "PQ", object_formulas.pq, or_measure="Objects", **_PANOPTIC),
    Score("sq", "SQ", object_formulas.sq, or_measure="Objects", **_PANOPTIC),
    Score("rq", "RQ", object_formulas.rq, **_PANOPTIC),
    Score("things_pq", "PQ of things", object_formulas.pq, "class mean", among="things", **_PANOPTIC),
    Score("stuff_pq", "PQ of stuff", object_formulas.pq, "class mean", among="stuff", **_PANOPTIC),
    _column(
        "aji",
        "AJI",
        "each true object's overlap with its best prediction, "
        "over the sum of their unions and all that is left over",
        measure="Objects",
    ),
    Score("iiou", "iIoU", _instance_iou, measure="InstanceIoU", totals=_INSTANCES),
    _column(
        "lesion_dice",
        "lesion Dice",
        "the sum of each true lesion's Dice / (true + false lesions)",
        **_LESIONS,
    ),
    _column(
        "lesion_hd95",
        "lesion HD95",
        "the mean HD95 of the true and the false lesions, with a penalty for each that is missed or false",
        bounds=(0.0, inf),
        unit="length",
        better="lower",
        **_LESIONS,
    ),
    _column("lesion_f1", "lesion F1", "2 found / (2 found + false + missed lesions)", **_LESIONS),
)


# These four classes say which result has which scores, to type checkers too. `add_scores` fills them in.


class PerClassAttributes:
    """The scores that `Scores` has for each class, and `SampleScores` for each sample and class."""

    iou: Array
    dice: Array
    precision: Array
    recall: Array
    specificity: Array
    npv: Array
    fpr: Array
    balanced_accuracy: Array
    boundary_iou: Array
    object_f1: Array
    object_precision: Array
    object_recall: Array
    object_accuracy: Array
    pq: Array
    sq: Array
    rq: Array
    iiou: Array


class ClassMeanAttributes:
    """The class means of `Scores`, and of its groups."""

    miou: float
    mean_dice: float
    mean_precision: float
    mean_accuracy: float
    mean_specificity: float
    mean_npv: float
    mean_fpr: float
    mean_balanced_accuracy: float
    mean_boundary_iou: float
    mean_object_f1: float
    mean_object_precision: float
    mean_object_recall: float
    mean_object_accuracy: float
    mean_pq: float
    mean_sq: float
    mean_rq: float
    mean_iiou: float


class OverallAttributes:
    """The scores that only `Scores` has."""

    pixel_accuracy: float
    fw_iou: float
    kappa: float
    mcc: float
    micro_iou: float
    micro_dice: float
    micro_precision: float
    micro_recall: float
    things_pq: float
    stuff_pq: float


class MeasureAttributes:
    """The scores that only `SampleScores` has."""

    truth_volume: Array
    pred_volume: Array
    volume_difference: Array
    absolute_volume_difference: Array
    hd: Array
    hd95: Array
    assd: Array
    masd: Array
    nsd: Array
    aji: Array
    lesion_dice: Array
    lesion_hd95: Array
    lesion_f1: Array


def class_mean(score: Score) -> Score:
    """The row of a per-class score's mean."""
    name, title = score.mean or (f"mean_{score.name}", f"mean {score.title}")
    return score._replace(name=name, title=title, kind="class mean")


def _micro_average(score: Score) -> Score:
    return score._replace(name=f"micro_{score.name}", title=f"micro {score.title}", kind="micro average")


PER_CLASS = {score.name: score for score in _ROWS if score.kind == "per class"}
CATALOGUE = {
    score.name: score
    for score in (
        *map(class_mean, PER_CLASS.values()),
        *(score for score in _ROWS if score.kind != "per class"),
        *(_micro_average(score) for score in _ROWS if score.has_micro),
        *PER_CLASS.values(),
    )
}
# The scores of a confusion matrix, which need no measure.
OF_MATRIX = {name: score for name, score in CATALOGUE.items() if score.measure is None}


_CURVES = (
    Score("auroc", "AUROC", binned_formulas.auroc),
    Score("average_precision", "average precision", binned_formulas.average_precision),
    Score("fpr95", "FPR at 95% recall", binned_formulas.fpr95, better="lower"),
    Score("best_dice", "best Dice", binned_formulas.best_dice),
)
_THRESHOLD = Score(
    "best_threshold", "its threshold", binned_formulas.best_threshold, bounds=(-inf, inf), better="neither"
)
# The scores that each curve has.
PER_CURVE = (*_CURVES, _THRESHOLD)
# The scores of binned tables, by their accumulator.
OF_BINS = {
    "Curves": {score.name: score for score in (*PER_CURVE, *map(class_mean, _CURVES))},
    "Calibration": {"ece": Score("ece", "ECE", binned_formulas.ece, kind="overall", better="lower")},
}
