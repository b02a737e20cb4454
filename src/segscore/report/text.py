"""Numbers and names as every report shows them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

# The title of the column of missed pixels.
MISSED = "no class"
GROUP_MEAN = "group mIoU"
_EMPTY_CASES = {"pred_empty": "no prediction", "truth_empty": "no truth", "both_empty": "neither"}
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


class Shown(NamedTuple):
    """Which scores a report shows. Each field maps their names in the data to their titles."""

    # Pooled over the samples: the columns of the class table, and the headline scores.
    columns: Mapping[str, str]
    headlines: Mapping[str, str]
    # Per sample: the columns of a table of each class's mean, and the means over all classes.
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
        *(
            f"{shown.headlines[name]} is over {classes} classes"
            for name, classes in summary["classes_in_means"].items()
            if name in shown.headlines and classes != summary["classes_in_mean"]
        ),
        *(["* not in the class means"] if len(summary["mean_over"]) < len(summary["classes"]) else []),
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
    """What a reader must know to compare a per-sample mean with one from elsewhere."""
    over = f"{samples['samples']:,} {'samples' if samples['samples'] > 1 else 'sample'}"
    parts = [f"per-sample means: over classes, then over {over}", f"absent: {samples['absent']}"]
    if len(samples["mean_over"]) == len(samples["names"]) and any(samples["units"].values()):
        parts.append("they include any background, unless the means are over other classes")
    return printable("; ".join([*parts, *stated(samples["measures"])]))


def worst_rows(samples: Mapping[str, Any], shown: Shown) -> list[tuple[str | int, str]]:
    """The worst samples and their class means, after the titles."""
    name = samples["worst_by"]
    title, unit = shown.sample_means[name].removeprefix("per-sample "), samples["units"][name]
    return [
        ("worst samples", titled(title, unit)),
        *((sample, number(v, unit)) for sample, v in samples["worst"]),
    ]


def marked_names(summary: Mapping[str, Any]) -> list[str]:
    """The class names, with a star on those that are left out of the means."""
    counted = set(summary["mean_over"])
    return [name if name in counted else f"{name} *" for name in summary["classes"]]


def class_rows(summary: Mapping[str, Any], shown: Shown) -> list[list[Sequence[str]]]:
    """The class table, and the group table if there is one, each with its titles first."""
    tables = [("class", marked_names(summary), summary)]
    if groups := summary.get("groups"):
        tables.append(("group", groups["names"], groups))

    def row(name: str, scores: Mapping[str, Any], k: int) -> Sequence[str]:
        return name, *(number(scores[column][k]) for column in shown.columns), amount(scores["support"][k])

    return [
        [(title, *shown.columns.values(), "support"), *(row(name, scores, k) for k, name in enumerate(names))]
        for title, names, scores in tables
    ]


def headline_rows(summary: Mapping[str, Any], shown: Shown) -> list[tuple[str, str]]:
    """The headline scores under their titles."""
    rows = [(title, number(summary[name])) for name, title in shown.headlines.items()]
    if groups := summary.get("groups"):
        rows.append((GROUP_MEAN, number(groups["miou"])))
    if missed := sum(summary["missed"]):
        rows.append(("pixels predicted as no class", amount(missed)))
    return rows


def sample_class_rows(samples: Mapping[str, Any], shown: Shown) -> list[list[Sequence[str]]]:
    """The table of each class's mean over the samples, and that of the groups; none if no score is chosen."""
    units = {f"sample_{name}": samples["units"][f"sample_{name}"] for name in shown.sample_columns}
    titles = list(map(titled, shown.sample_columns.values(), units.values()))
    cases = [case for case in _EMPTY_CASES if case in samples]
    titles += map(_EMPTY_CASES.__getitem__, cases)
    tables = {"class, mean per sample": samples, "group, mean per sample": samples.get("groups")}

    def rows(scores: Mapping[str, Any]) -> Iterator[Sequence[str]]:
        for k, name in enumerate(scores["names"]):
            values = (number(scores[column][k], unit) for column, unit in units.items())
            yield name, *values, *(f"{scores[case][k]:,}" for case in cases)

    return [[(title, *titles), *rows(scores)] for title, scores in tables.items() if scores and units]
