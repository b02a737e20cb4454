"""A run's tables as rows of text, with their titles first.

The terminal, notebooks and the page lay them out.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from segscore.report.text import Shown, amount, number, printable, span, titled

Rows: TypeAlias = list[Sequence[str]]

POOLED = "Pooled over all pixels"
PER_CASE = "Per case: each class is scored in each sample alone"
_EMPTY_CASES = {"pred_empty": "no prediction", "truth_empty": "no truth", "both_empty": "neither"}
_NAMED = 6


def occurring(scores: Mapping[str, Any]) -> list[int]:
    """The classes or groups that either input has."""
    return [
        k for k, sizes in enumerate(zip(scores["support"], scores["predicted"], strict=True)) if any(sizes)
    ]


def absent_classes(summary: Mapping[str, Any]) -> list[str]:
    """The one line that stands for the classes and groups in neither input, if there are any."""
    parts = []
    for nouns, scores in ((("class", "classes"), summary), (("group", "groups"), summary.get("groups"))):
        shown = set(occurring(scores)) if scores else set()
        if scores and (left := [name for k, name in enumerate(_names(scores)) if k not in shown]):
            more = f" and {len(left) - _NAMED:,} more" * (len(left) > _NAMED)
            parts.append(
                f"{len(left):,} {nouns[len(left) > 1]} in neither input: {', '.join(left[:_NAMED])}{more}"
            )
    return [printable("; ".join(parts))] if parts else []


def marked_names(summary: Mapping[str, Any]) -> list[str]:
    """The class names, with a star on those that are left out of the means."""
    counted = set(summary["mean_over"])
    return [name if name in counted else f"{name} *" for name in summary["classes"]]


def class_rows(summary: Mapping[str, Any], shown: Shown) -> list[Rows]:
    """The pooled table of the classes that occur, and that of the groups if there is one."""
    tables = [("class", marked_names(summary), summary)]
    if groups := summary.get("groups"):
        tables.append(("group", groups["names"], groups))

    def row(name: str, scores: Mapping[str, Any], k: int) -> Sequence[str]:
        return name, *(number(scores[column][k]) for column in shown.columns), amount(scores["support"][k])

    return [
        [(title, *shown.columns.values(), "support"), *(row(names[k], scores, k) for k in occurring(scores))]
        for title, names, scores in tables
    ]


def headline_rows(summary: Mapping[str, Any], shown: Shown) -> Rows:
    """The pooled headline scores beside their titles."""
    rows: Rows = [(title, number(summary[name])) for name, title in shown.headlines.items()]
    if groups := summary.get("groups"):
        rows += [(f"group {shown.headlines[name]}", number(groups[name])) for name in shown.group_means]
    if missed := sum(summary["missed"] or ()):
        rows.append(("pixels predicted as no class", amount(missed)))
    return rows


def object_rows(summary: Mapping[str, Any]) -> list[Rows]:
    """What became of each class's and group's objects, at each IoU threshold; and of its lesions."""
    parts = [scores for scores in (summary, summary.get("groups")) if scores]
    tables: list[Rows] = []
    if "objects" in summary:
        tables.append(_fate_rows("objects", parts))
    if "lesions" in summary:
        # One predicted component may touch several lesions, so those have no number of predicted ones.
        tables.append([(*row[:2], *row[3:]) for row in _fate_rows("lesions", parts)])
    return tables


def _fate_rows(noun: str, parts: Sequence[Mapping[str, Any]]) -> Rows:
    """The table of "objects" or of "lesions". `parts` are the classes' scores, and any groups'."""
    levels = parts[0][noun].get("iou", [None])
    more = [key for key in ("split", "merged") if key in parts[0][noun]]
    at_iou = ["at IoU"] if "iou" in parts[0][noun] else []
    rows: Rows = [(noun, *at_iou, "true", "predicted", "matched", "missed", "false", *more)]
    for scores, (place, level) in itertools.product(parts, enumerate(levels)):
        found = scores[noun]
        own = [found[key] if level is None else found[key][place] for key in ("tp", "fn", "fp")]
        threshold = [] if level is None else [str(level)]
        for k, (name, hits, missed, false) in enumerate(zip(_names(scores), *own, strict=True)):
            if hits or missed or false:
                counts = hits + missed, hits + false, hits, missed, false, *(found[key][k] for key in more)
                rows.append((name, *threshold, *(f"{each:,.0f}" for each in counts)))
    return rows


class CaseRow(NamedTuple):
    """A row of a per-case table. For a class or a group, it also has the statistics that its cells show."""

    cells: Sequence[str]
    statistics: Mapping[str, Any] | None = None


def case_tables(samples: Mapping[str, Any], shown: Shown) -> Iterator[list[CaseRow]]:
    """A table for each chosen score. The empty cases are the same for all, so only the first has them."""
    for place, (name, title) in enumerate(shown.sample_columns.items()):
        unit, empty = samples["units"][f"sample_{name}"], {} if place else _EMPTY_CASES
        parts = {"classes": samples, "groups": samples.get("groups")}
        has_infinite = any(
            scores and any(scores["statistics"][name]["infinite"]) for scores in parts.values()
        )
        counted = {**empty, **({"infinite": "infinite"} if has_infinite else {})}
        titles = [f"{titled(title, unit)} per case", "cases", "mean ± SD", "median", "quartiles"]
        rows = [CaseRow([*titles, *counted.values()])]
        for noun, scores in parts.items():
            if scores:
                rows += _case_rows(scores, name, unit, list(counted), samples)
                mean = number(scores[f"mean_sample_{name}"], unit)
                rows.append(CaseRow([f"mean over {noun}", "", mean, *[""] * (2 + len(counted))]))
        yield rows


def _case_rows(
    scores: Mapping[str, Any], name: str, unit: str | None, counted: list[str], samples: Mapping[str, Any]
) -> Iterator[CaseRow]:
    in_means = set(scores["mean_over"])
    for k, label in enumerate(scores["names"]):
        if label in in_means and scores["both_empty"][k] < samples["samples"]:
            own = {key: values[k] for key, values in scores["statistics"][name].items()}
            mean = number(own["mean"], unit) + ("" if own["sd"] is None else f" ± {number(own['sd'], unit)}")
            spread = number(own["median"], unit), span([own["q1"], own["q3"]], unit)
            counts = (f"{own[key] if key in own else scores[key][k]:,}" for key in counted)
            is_namesake = scores is not samples and label in samples["names"]
            yield CaseRow(
                [label + " (group)" * is_namesake, f"{own['cases']:,}", mean, *spread, *counts], own
            )


def sample_mean_rows(samples: Mapping[str, Any], shown: Shown) -> Rows:
    """The per-sample means beside their titles."""
    units = samples["units"]
    return [
        (titled(title, units[name]), number(samples[name], units[name]))
        for name, title in shown.sample_means.items()
    ]


def worst_rows(samples: Mapping[str, Any], shown: Shown) -> Iterator[Rows]:
    """For each ranking, the worst samples and their class means."""
    for name, ranked in samples["worst"].items():
        unit = samples["units"].get(f"sample_{name}")
        title = "weighted IoU"
        if name in shown.sample_columns:
            title = titled(f"mean {shown.sample_columns[name]}", unit)
        yield [("worst samples", title), *((sample, number(value, unit)) for sample, value in ranked)]


def subset_rows(subsets: Mapping[str, Mapping[str, Any]], shown: Shown) -> Rows:
    """A row for each subset: its mIoU, the means of the chosen scores, and their per-sample means."""
    pooled = {name: f"pooled {shown.headlines[name]}" for name in shown.subset_headlines}
    rows: Rows = []
    for subset, scores in subsets.items():
        titles, means = zip(*sample_mean_rows(scores["per_sample"], shown)[1:], strict=True)
        if groups := scores["per_sample"].get("groups"):
            units = {name: scores["per_sample"]["units"][f"sample_{name}"] for name in shown.sample_columns}
            titles += tuple(
                titled(f"{shown.sample_columns[name]} over groups", unit) for name, unit in units.items()
            )
            means += tuple(number(groups[f"mean_sample_{name}"], unit) for name, unit in units.items())
        rows = rows or [("subset", "samples", *pooled.values(), *titles)]
        samples = f"{scores['per_sample']['samples']:,}"
        rows.append((subset, samples, *(number(scores[name]) for name in pooled), *means))
    return rows


def _names(scores: Mapping[str, Any]) -> Sequence[str]:
    names: Sequence[str] = scores["names"] if "names" in scores else scores["classes"]
    return names
