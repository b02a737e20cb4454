"""The report as one page that loads nothing."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Labels
from segscore.report.colors import class_colors
from segscore.report.html.box_plots import case_table
from segscore.report.html.heatmap import heatmap_svg
from segscore.report.html.markup import cell, escape, scrolling, section, swatch, table, text_table
from segscore.report.html.worst import Gallery, worst_section
from segscore.report.rows import POOLED, absent_classes, case_tables, marked_names, object_rows, occurring
from segscore.report.text import (
    MISSED,
    Shown,
    amount,
    conventions,
    left_out,
    number,
    sample_conventions,
    span,
    titled,
)
from segscore.storage.origin import Origin

_MAP_CLASSES, _VISIBLE_CLASSES = 150, 30


class Page(NamedTuple):
    """What the page shows."""

    labels: Labels
    origin: Origin
    shown: Shown
    # The pooled scores, and the per-sample ones if there are samples.
    summary: Mapping[str, Any]
    samples: Mapping[str, Any] | None
    # The matrix and its shares by row: classes by classes, with the missed pixels as a last column.
    # Channels have no matrix, and so no rows.
    counts: NDArray[Any]
    shares: NDArray[Any]
    # Its costliest cells: the row, the column, and the mIoU that each costs.
    confusions: Sequence[tuple[int, int, float]]
    # The low and the high end by score, or nothing if there are too few samples.
    intervals: Mapping[str, Sequence[Any]]
    galleries: Sequence[Gallery]
    subsets: Sequence[Sequence[str]] = ()
    # Ready sections for the curves and the calibration of the same pixels.
    beside: Sequence[str] = ()


def page_html(page: Page) -> str:
    """The page of a matrix, or of channels."""
    sections = [_headlines(page), _classes(page), _confusions(page) if page.counts.size else "", *page.beside]
    if tables := object_rows(page.summary):
        note = (
            "An object is split if it holds most of each of several predicted ones, "
            "and merged if one holds most of it and of another."
        )
        body = "".join(scrolling(text_table(rows)) for rows in tables)
        sections.append(section("objects", "Objects", note if "objects" in page.summary else "", body))
    if page.subsets:
        sections.append(
            section("subsets", "Subsets", "", f'<div class="scroll">{text_table(page.subsets)}</div>')
        )
    if page.samples:
        worst = worst_section(page.galleries, page.labels, page.origin.readers)
        cases = _cases(page, page.samples)
        sections += [cases, worst] if page.origin.has_volumes else [worst, cases]
    return document(page.origin, [*sections, _heatmap(page) if page.counts.size else ""])


def document(origin: Origin, sections: Sequence[str]) -> str:
    """The whole document. Its security policy lets only its own script run, and nothing be fetched."""
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    title = escape(origin.title or "Segmentation scores")
    sources = "; ".join(f"truth: {each['truth']}, prediction: {each['pred']}" for each in origin.sources)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{style}</style></head>\n'
        f'<body><h1>{title}</h1><p class="note">{escape(sources)}</p>'
        f"<main>{''.join(sections)}</main><script>{script}</script></body></html>\n"
    )


def _headlines(page: Page) -> str:
    # Each card's title, value and unit, by the name of its interval.
    cards = {name: (title, page.summary[name], None) for name, title in page.shown.headlines.items()}
    notes = [
        f"pooled over all pixels, unless per sample; {conventions(page.summary, page.shown)}",
        *left_out(page.summary["coverage"]),
    ]
    for name in page.shown.group_means if "groups" in page.summary else ():
        cards[f"group_{name}"] = f"group {page.shown.headlines[name]}", page.summary["groups"][name], None
    if samples := page.samples:
        for name, title in page.shown.sample_means.items():
            cards[name] = title, samples[name], samples["units"][name]
        for name, title in page.shown.sample_columns.items() if page.origin.has_volumes else ():
            for prefix, scores in (("", samples), ("group ", samples.get("groups"))):
                if scores:
                    key = f"{prefix.replace(' ', '_')}mean_sample_{name}"
                    mean, unit = scores[f"mean_sample_{name}"], samples["units"][f"sample_{name}"]
                    cards[key] = f"{prefix}mean per-case {title}", mean, unit
        notes.append(sample_conventions(samples))
    notes.append(
        "ranges are 95% confidence intervals, which take the samples to be independent"
        if page.intervals
        else "there are no intervals, since those need the counts of at least two samples"
    )
    items = "".join(
        f'<div><dt>{escape(titled(title, unit))}</dt><dd class="value">{number(value, unit)}</dd>'
        f'<dd class="note">{span(page.intervals[name], unit) if page.intervals else ""}</dd></div>'
        for name, (title, value, unit) in cards.items()
    )
    hint = f'<p class="hint">Note: {escape(page.summary["hint"])}</p>' if page.summary["hint"] else ""
    text = "<br>".join(map(escape, notes))
    return f'\n<section id="headlines">{hint}<dl>{items}</dl><p class="note">{text}</p></section>'


def _classes(page: Page) -> str:
    names = list(map(swatch, class_colors(page.labels), marked_names(page.summary)))
    first = next(iter(page.shown.columns))
    body = _score_table("class", names, page.summary, page.shown, page.intervals.get(first))
    if groups := page.summary.get("groups"):
        names = list(map(escape, groups["names"]))
        body += _score_table("group", names, groups, page.shown, page.intervals.get(f"group_{first}"))
    more = ", or a class for its worst samples" if page.samples else ""
    note = f"{POOLED}. Click a heading to sort{more}."
    absent = "".join(f'<p class="note">{escape(line)}</p>' for line in absent_classes(page.summary))
    return section("classes", "Classes", note, scrolling(body) + absent)


def _cases(page: Page, samples: Mapping[str, Any]) -> str:
    units = (samples["units"][f"sample_{name}"] for name in page.shown.sample_columns)
    tables = map(case_table, case_tables(samples, page.shown), units)
    body = "".join(map(scrolling, tables))
    note = (
        "Each class is scored in each sample alone. A box holds the middle half of the cases, "
        "and its whiskers all."
    )
    return section("cases", "Per case", note, body) if body else ""


def _score_table(
    title: str, names: Sequence[str], scores: Mapping[str, Any], shown: Shown, ends: Sequence[Any] | None
) -> str:
    """The first score has a bar, and its interval's `ends`."""

    def row(k: int) -> list[str]:
        first, *rest = (scores[column][k] for column in shown.columns)
        bar = "" if first is None else f'<span class="bar"><span style="width:{first:.0%}"></span></span>'
        interval = [cell(span([ends[0][k], ends[1][k]]), ends[0][k])] if ends else []
        others = [cell(number(value), value) for value in rest]
        support = scores["support"][k]
        return [
            cell(names[k]),
            cell(bar + number(first), first),
            *interval,
            *others,
            cell(amount(support), support),
        ]

    first_title, *titles = shown.columns.values()
    head = [title, first_title, *(["95% interval"] if ends else []), *titles, "support"]
    order = occurring(scores)
    if len(order) > _VISIBLE_CLASSES:  # The worst come first, since the others take scrolling.
        first = scores[next(iter(shown.columns))]
        order.sort(key=lambda k: math.inf if first[k] is None else first[k])
    return table(head, map(row, order), "sortable")


def _heatmap(page: Page) -> str:
    names = [*page.labels.names, MISSED]
    size = page.counts.sum(axis=1) + page.counts.sum(axis=0)[:-1]
    rows = np.sort(np.argsort(-size, kind="stable")[: min(np.count_nonzero(size), _MAP_CLASSES)])
    columns = np.append(rows, len(size)) if page.counts[:, -1].any() else rows
    note = "Percent of each true class, from 0.1. Point at a cell for its count."
    if len(rows) < len(size):
        which = "that occur" if len(rows) == np.count_nonzero(size) else "with the most pixels"
        note += f" Shown: the {len(rows)} of {len(size):,} classes {which}."
    shown = np.ix_(rows, columns)
    svg = heatmap_svg(
        [names[k] for k in rows], [names[k] for k in columns], page.counts[shown], page.shares[shown]
    )
    return section("matrix", "Confusion matrix", note, f'<div class="scroll">{svg}</div>')


def _confusions(page: Page) -> str:
    names = [*page.labels.names, MISSED]
    texts = [
        (names[t], names[p], f"{page.shares[t, p]:.1%}", amount(page.counts[t, p].item()), number(cost))
        for t, p, cost in page.confusions
    ]
    body = text_table([("truth", "predicted as", "of the class", "pixels", "cost"), *texts])
    note = "The cost is how much mIoU would rise if those pixels were right."
    if not texts:
        note, body = "None: every scored pixel is right.", ""
    return section("confusions", "Costliest confusions", note, scrolling(body))
