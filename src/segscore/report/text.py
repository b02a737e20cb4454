"""Numbers and names as every report shows them."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

HEADLINE_TITLES = {
    "miou": "mIoU",
    "mean_dice": "mean Dice",
    "mean_accuracy": "mean accuracy",
    "pixel_accuracy": "pixel accuracy",
    "fw_iou": "frequency-weighted IoU",
    "kappa": "kappa",
    "mcc": "MCC",
}
# The title of the column of missed pixels.
MISSED = "no class"
SAMPLE_MEANS = ("sample_miou", "sample_mean_dice")
COLUMN_TITLES = {"iou": "IoU", "dice": "Dice", "precision": "precision", "recall": "recall"}
_REASONS = {
    "not_masks": "not masks",
    "naming": "by suffix or folder",
    "not_listed": "not asked for",
    "links": "links to scored files",
    "mask": "by the mask",
    "no_data": "with no data",
    "unknown_colors": "of unknown colours",
    "ignored": "ignored",
}


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if _is_text(c) else c.encode("unicode_escape").decode() for c in str(text))


def _is_text(character: str) -> bool:
    """Python calls spaces other than the ASCII one unprintable, and the joiners that Persian needs."""
    return character.isprintable() or character in "\u200c\u200d" or unicodedata.category(character) == "Zs"


def shorten(name: str) -> str:
    """A name that fits beside an axis. The middle goes, since similar names differ at one end."""
    text = printable(name)
    return text if len(text) <= 24 else f"{text[:15]}…{text[-8:]}"


def percent_label(share: float) -> str:
    """A share as the number in a cell of a heat map. It says 100 only of the whole."""
    return "<1" if share < 0.005 else ">99" if 0.995 <= share < 1 else f"{100 * share:.0f}"


def fraction(value: float | None) -> str:
    """A score to four places, or a dash where it is undefined."""
    return "-" if value is None else f"{value:.4f}"


def score_title(name: str) -> str:
    """A score's name as a reader knows it."""
    for prefix, words in (("group_", "group"), ("sample_", "per-sample")):
        if name.startswith(prefix):
            return f"{words} {score_title(name.removeprefix(prefix))}"
    return (HEADLINE_TITLES | COLUMN_TITLES).get(name, name.replace("_", " "))


def span(ends: Sequence[float | None], sign: str = "") -> str:
    """An interval, or a dash where there is none."""
    return "-" if None in ends else f"{ends[0]:{sign}.4f} to {ends[1]:{sign}.4f}"


def amount(value: float) -> str:
    """A number of pixels, which weights may make fractional."""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}" if value >= 1 else f"{value:.3g}"


def conventions(summary: Mapping[str, Any]) -> str:
    """What a reader must know to compare a mean with one from elsewhere."""
    encodings = summary["encodings"]
    parts = [
        f"means over {summary['classes_in_mean']} of {len(summary['classes'])} classes",
        f"absent: {summary['absent']}",
        *([f"preset: {encodings['preset']}"] if encodings["preset"] else []),
        f"truth: {encodings['truth']}",
        f"prediction: {encodings['pred']}",
        f"ignore: {', '.join(map(str, summary['ignore'])) or 'none'}",
        *(
            f"{HEADLINE_TITLES[name]} is over {classes} classes"
            for name, classes in summary["classes_in_means"].items()
            if name in HEADLINE_TITLES and classes != summary["classes_in_mean"]
        ),
        *["* not in the class means"] * (len(summary["mean_over"]) < len(summary["classes"])),
    ]
    return printable("; ".join(parts))


def left_out(coverage: Mapping[str, Any] | None) -> list[str]:
    """What of the files was not scored, and why: one line, or none for counts of arrays."""
    if coverage is None:
        return []

    def counted(what: str, reasons: Mapping[str, int]) -> str:
        parts = [f"{count:,} {_REASONS[why]}" for why, count in reasons.items() if count]
        return f"{sum(reasons.values()):,} {what}" + (f" ({', '.join(parts)})" if parts else "")

    files = counted("passed over", coverage["files_passed_over"])
    pixels = counted("dropped", coverage["pixels_dropped"])
    return [f"files: {coverage['files_scored']:,} scored, {files}; pixels: {pixels}"]


def sample_conventions(samples: Mapping[str, Any]) -> str:
    """The same for the per-sample means."""
    over = f"{samples['samples']:,} sample{'s' * (samples['samples'] > 1)}"
    return f"per-sample means: over classes, then over {over}; absent: {samples['absent']}"


def marked_names(summary: Mapping[str, Any]) -> list[str]:
    """The class names, with a star on those that are left out of the means."""
    counted = set(summary["mean_over"])
    return [name if name in counted else f"{name} *" for name in summary["classes"]]


def class_rows(summary: Mapping[str, Any]) -> list[list[Sequence[str]]]:
    """The class table, and the group table if there is one, each with its titles first."""
    tables = [("class", marked_names(summary), summary)]
    if groups := summary.get("groups"):
        tables.append(("group", groups["names"], groups))

    def row(name: str, scores: Mapping[str, Any], k: int) -> Sequence[str]:
        return (
            name,
            *(fraction(scores[column][k]) for column in COLUMN_TITLES),
            amount(scores["support"][k]),
        )

    return [
        [(title, *COLUMN_TITLES.values(), "support"), *(row(name, scores, k) for k, name in enumerate(names))]
        for title, names, scores in tables
    ]


def headline_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The headline scores under their titles."""
    rows = [(title, fraction(summary[name])) for name, title in HEADLINE_TITLES.items()]
    if groups := summary.get("groups"):
        rows.append((score_title("group_miou"), fraction(groups["miou"])))
    if missed := sum(summary["missed"]):
        rows.append(("pixels predicted as no class", amount(missed)))
    return rows
