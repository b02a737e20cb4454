"""The report as one page that loads nothing."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Color, Labels
from segscore.report.html.heatmap import heatmap_svg
from segscore.report.html.markup import cell, escape, table
from segscore.report.html.pictures import NO_CLASS, WRONG, class_colors, triptych
from segscore.report.text import (
    COLUMN_TITLES,
    HEADLINE_TITLES,
    MISSED,
    SAMPLE_MEANS,
    amount,
    conventions,
    fraction,
    left_out,
    marked_names,
    sample_conventions,
    score_title,
    span,
)

# From a sample's id to its truth and prediction as 2-D arrays of codes, or to None.
Pictures: TypeAlias = Callable[[str | int], tuple[NDArray[Any], NDArray[Any]] | None]

_MAP_CLASSES, _CONFUSIONS, _LEGEND_CLASSES = 150, 10, 20


class Page(NamedTuple):
    """What the page shows. The last axis of `counts` and `shares` has the missed pixels after the classes."""

    labels: Labels
    summary: Mapping[str, Any]
    counts: NDArray[Any]
    shares: NDArray[Any]
    samples: Mapping[str, Any] | None
    intervals: Mapping[str, Sequence[Any]]
    pictures: Pictures | None


def page_html(page: Page) -> str:
    """The whole document. Its security policy lets only its own script run, and nothing be fetched."""
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    colors = class_colors(page.labels)
    sections = [_headlines(page), _classes(page, colors), _heatmap(page), _confusions(page)]
    if page.samples:
        sections.append(_worst(page, page.samples["worst"], colors))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,"><title>Segmentation scores</title><style>{style}</style></head>\n'
        f"<body><h1>Segmentation scores</h1><main>{''.join(sections)}</main><script>{script}</script>"
        "</body></html>\n"
    )


def _section(key: str, title: str, note: str, body: str) -> str:
    return f'\n<section id="{key}"><h2>{title}</h2><p class="note">{escape(note)}</p>{body}</section>'


def _headlines(page: Page) -> str:
    values = {name: page.summary[name] for name in HEADLINE_TITLES}
    notes = [conventions(page.summary), *left_out(page.summary["coverage"])]
    if "groups" in page.summary:
        values["group_miou"] = page.summary["groups"]["miou"]
    if page.samples:
        values |= {name: page.samples[name] for name in SAMPLE_MEANS}
        notes.append(sample_conventions(page.samples))
    notes.append(
        "ranges are 95% confidence intervals, which take the samples to be independent"
        if page.intervals
        else "there are no intervals, since those need the counts of at least two samples"
    )
    cards = "".join(
        f'<div><dt>{score_title(name)}</dt><dd class="value">{fraction(value)}</dd>'
        f'<dd class="note">{span(page.intervals[name]) if page.intervals else ""}</dd></div>'
        for name, value in values.items()
    )
    hint = f'<p class="hint">Note: {escape(page.summary["hint"])}</p>' if page.summary["hint"] else ""
    text = "<br>".join(map(escape, notes))
    return f'\n<section id="headlines">{hint}<dl>{cards}</dl><p class="note">{text}</p></section>'


def _classes(page: Page, colors: Sequence[Color]) -> str:
    names = [_swatch(color, name) for color, name in zip(colors, marked_names(page.summary), strict=True)]
    body = _score_table("class", names, page.summary, page.intervals.get("iou"))
    if groups := page.summary.get("groups"):
        body += _score_table(
            "group", list(map(escape, groups["names"])), groups, page.intervals.get("group_iou")
        )
    return _section("classes", "Classes", "Click a heading to sort.", f'<div class="scroll">{body}</div>')


def _score_table(
    title: str, names: Sequence[str], scores: Mapping[str, Any], ends: Sequence[Any] | None
) -> str:
    def row(k: int) -> list[str]:
        iou, *rest = (scores[column][k] for column in COLUMN_TITLES)
        bar = "" if iou is None else f'<span class="bar"><span style="width:{iou:.0%}"></span></span>'
        interval = [cell(span([ends[0][k], ends[1][k]]), ends[0][k])] if ends else []
        others = [cell(fraction(value), value) for value in rest]
        support = scores["support"][k]
        return [
            cell(names[k]),
            cell(bar + fraction(iou), iou),
            *interval,
            *others,
            cell(amount(support), support),
        ]

    first, *titles = COLUMN_TITLES.values()
    head = [title, first, *["95% interval"] * bool(ends), *titles, "support"]
    return table(head, map(row, range(len(names))), "sortable")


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
    return _section("matrix", "Confusion matrix", note, f'<div class="scroll">{svg}</div>')


def _confusions(page: Page) -> str:
    names = [*page.labels.names, MISSED]
    cells = np.argwhere(page.counts)
    cells = cells[cells[:, 0] != cells[:, 1]]
    largest = cells[np.argsort(-page.counts[tuple(cells.T)], kind="stable")[:_CONFUSIONS]]
    texts = [
        (names[t], names[p], amount(page.counts[t, p].item()), f"{page.shares[t, p]:.1%}") for t, p in largest
    ]
    body = table(
        ["truth", "predicted as", "pixels", "of the class"], ([cell(escape(c)) for c in row] for row in texts)
    )
    note = "The largest cells off the diagonal." if texts else "None: every scored pixel is right."
    return _section("confusions", "Most frequent confusions", note, body if texts else "")


def _worst(page: Page, worst: Sequence[tuple[str | int, float]], colors: Sequence[Color]) -> str:
    articles = []
    for sample, value in worst:
        arrays = page.pictures(sample) if page.pictures else None
        figures = "" if arrays is None else _figures(*arrays, page.labels.names, colors)
        articles.append(
            f"<article><h3>{escape(sample)}</h3> <span>mIoU {fraction(value)}</span>{figures}</article>"
        )
    return _section(
        "worst", "Worst samples", "By each sample's mean IoU over its classes.", "".join(articles)
    )


def _figures(truth: NDArray[Any], pred: NDArray[Any], names: Sequence[str], colors: Sequence[Color]) -> str:
    figures = "".join(
        f'<figure><img alt="{title}" src="{url}"><figcaption>{title}</figcaption></figure>'
        for title, url in triptych(truth, pred, colors).items()
    )
    codes, pixels = np.unique([truth, pred], return_counts=True)
    largest = sorted(codes[np.argsort(-pixels)[:_LEGEND_CLASSES]].tolist())
    key = [(colors[k], names[k]) for k in largest if k < len(names)]
    legend = " ".join(_swatch(*entry) for entry in [*key, (NO_CLASS, MISSED), (WRONG, "error")])
    return f'<div class="figures">{figures}</div><p class="legend">{legend}</p>'


def _swatch(color: Color, name: str) -> str:
    return f'<span class="key"><i style="background:rgb{color}"></i>{escape(name)}</span>'
