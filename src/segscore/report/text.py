"""Numbers and names as every report shows them."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# The title of the column of missed pixels.
MISSED = "no class"
_REASONS = {
    "not_masks": "not masks",
    "naming": "by suffix or folder",
    "not_listed": "not asked for",
    "links": "links to scored files",
    "mask": "by the mask",
    "no_data": "with no data",
    "unknown_colors": "of unknown colours",
    "ignored": "ignored",
    "uncovered": "not covered by the prediction",
    "skipped": "skipped",
    "empty": "scored as empty",
}


class Shown(NamedTuple):
    """Which scores a report shows. Each field maps their names in the data to their titles."""

    # Pooled over the samples: the columns of the class table, and the headline scores.
    columns: Mapping[str, str]
    headlines: Mapping[str, str]
    # Those of the headlines that a table of subsets has.
    subset_headlines: Sequence[str]
    # And those that are shown for the groups too.
    group_means: Sequence[str]
    # Per sample: the scores that get a per-case table, and the means over all classes.
    sample_columns: Mapping[str, str]
    sample_means: Mapping[str, str]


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


def number(value: float | None, unit: str | None = None, sign: str = "") -> str:
    """A score, or a dash where it is undefined. A fraction has four places; a size, four digits or more."""
    if value is None:
        return "-"
    if unit is None:
        return f"{value:{sign}.0e}" if 1e-12 < abs(value) < 5e-5 else f"{value:{sign}.4f}"
    return f"{value:{sign},.1f}" if abs(value) >= 100 or not value else f"{value:{sign}#.4g}"


def stated(settings: Mapping[str, str] | None) -> list[str]:
    """The settings of measures as parts of a line of conventions."""
    return [f"{name.replace('_', ' ')}: {value}" for name, value in (settings or {}).items()]


def titled(title: str, unit: str | None) -> str:
    """A score's title with its unit."""
    return f"{title} ({unit})" if unit else title


def span(ends: Sequence[float | None], unit: str | None = None, sign: str = "") -> str:
    """An interval, or a dash where there is none."""
    return "-" if None in ends else f"{number(ends[0], unit, sign)} to {number(ends[1], unit, sign)}"


def amount(value: float) -> str:
    """A number of pixels, which weights may make fractional."""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}" if value >= 1 else f"{value:.3g}"


def conventions(summary: Mapping[str, Any], shown: Shown) -> str:
    """What a reader must know to compare a mean with one from elsewhere."""
    encodings = summary["encodings"]
    parts = [
        f"means over {summary['classes_in_mean']} of {len(summary['classes'])} classes",
        f"absent: {summary['absent']}",
        *([f"preset: {encodings['preset']}"] if encodings["preset"] else []),
        f"truth: {encodings['truth']}",
        f"prediction: {encodings['pred']}",
        f"ignore: {', '.join(map(str, summary['ignore'])) or 'none'}",
        *stated(summary.get("measures")),
        *_narrower_means(summary, shown),
        *(["* not in the class means"] if len(summary["mean_over"]) < len(summary["classes"]) else []),
    ]
    return printable("; ".join(parts))


def _narrower_means(summary: Mapping[str, Any], shown: Shown) -> list[str]:
    """Words for the means that are over another number of classes than the rest."""
    titles: dict[int, list[str]] = {}
    for name, classes in summary["classes_in_means"].items():
        if name in shown.headlines and classes != summary["classes_in_mean"]:
            titles.setdefault(classes, []).append(shown.headlines[name])
    return [
        f"{', '.join(own)} {'is' if len(own) == 1 else 'are'} over {classes} class{'es' * (classes != 1)}"
        for classes, own in titles.items()
    ]


def left_out(coverage: Mapping[str, Any] | None) -> list[str]:
    """What of the files was not scored, and why: one line, or none for counts of arrays."""
    if coverage is None:
        return []

    def counted(what: str, reasons: Mapping[str, int]) -> str:
        parts = [f"{count:,} {_REASONS[why]}" for why, count in reasons.items() if count]
        return f"{sum(reasons.values()):,} {what}" + (f" ({', '.join(parts)})" if parts else "")

    files = counted("passed over", coverage["files_passed_over"])
    pixels = counted("dropped", coverage["pixels_dropped"])
    if missed := coverage.get("pixels_uncovered", {}).get("missed"):
        pixels += f", {missed:,} not covered by the prediction and scored as missed"
    missing = coverage.get("missing_predictions")
    rest = f"; predictions: {counted('missing', missing)}" if missing else ""
    return [f"files: {coverage['files_scored']:,} scored, {files}; pixels: {pixels}{rest}"]


def sample_conventions(samples: Mapping[str, Any]) -> str:
    """What a reader must know to compare a per-sample mean with one from elsewhere."""
    over = f"{samples['samples']:,} {'samples' if samples['samples'] > 1 else 'sample'}"
    parts = [f"per-sample means: over classes, then over {over}", f"absent: {samples['absent']}"]
    if len(samples["mean_over"]) == len(samples["names"]) and samples["statistics"]:
        parts.append("they include any background, unless the means are over other classes")
    return printable("; ".join([*parts, *stated(samples["measures"])]))
