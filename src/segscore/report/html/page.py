"""The report as one page that loads nothing."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.labels.arguments import Color
from segscore.labels.scheme import Labels
from segscore.report.html.heatmap import heatmap_svg
from segscore.report.html.markup import cell, escape, table, text_table
from segscore.report.html.pictures import NO_CLASS, WRONG, class_colors, triptych
from segscore.report.text import (
    GROUP_MEAN,
    MISSED,
    Shown,
    amount,
    conventions,
    left_out,
    marked_names,
    number,
    sample_class_rows,
    sample_conventions,
    span,
    titled,
    worst_rows,
)

# From a sample's id to its truth and prediction as 2-D arrays of codes, or to None.
Pictures: TypeAlias = Callable[[str | int], tuple[NDArray[Any], NDArray[Any]] | None]

_MAP_CLASSES, _CONFUSIONS, _LEGEND_CLASSES = 150, 10, 20


class Page(NamedTuple):
    """What the page shows."""

    labels: Labels
    shown: Shown
    # The pooled scores, and the per-sample means if there are samples.
    summary: Mapping[str, Any]
    samples: Mapping[str, Any] | None
    # The matrix and its shares by row: classes by classes, with the missed pixels as a last column.
    counts: NDArray[Any]
    shares: NDArray[Any]
    # The low and the high end by score, or nothing if there are too few samples.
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
        sections.append(_worst(page, page.samples, colors))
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
    # Each card's title, value and unit, by the name of its interval.
    cards = {name: (title, page.summary[name], None) for name, title in page.shown.headlines.items()}
    notes = [conventions(page.summary, page.shown), *left_out(page.summary["coverage"])]
    if "groups" in page.summary:
        cards["group_miou"] = GROUP_MEAN, page.summary["groups"]["miou"], None
    if samples := page.samples:
        for name, title in page.shown.sample_means.items():
            cards[name] = title, samples[name], samples["units"][name]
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


def _classes(page: Page, colors: Sequence[Color]) -> str:
    names = [_swatch(color, name) for color, name in zip(colors, marked_names(page.summary), strict=True)]
    first = next(iter(page.shown.columns))
    body = _score_table("class", names, page.summary, page.shown, page.intervals.get(first))
    if groups := page.summary.get("groups"):
        names = list(map(escape, groups["names"]))
        body += _score_table("group", names, groups, page.shown, page.intervals.get(f"group_{first}"))
    if page.samples:
        body += "".join(map(text_table, sample_class_rows(page.samples, page.shown)))
    return _section("classes", "Classes", "Click a heading to sort.", f'<div class="scroll">{body}</div>')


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
    body = text_table([("truth", "predicted as", "pixels", "of the class"), *texts])
    note = "The largest cells off the diagonal." if texts else "None: every scored pixel is right."
    return _section("confusions", "Most frequent confusions", note, body if texts else "")


def _worst(page: Page, samples: Mapping[str, Any], colors: Sequence[Color]) -> str:
    (_, title), *worst = worst_rows(samples, page.shown)
    articles = []
    for sample, value in worst:
        arrays = page.pictures(sample) if page.pictures else None
        figures = "" if arrays is None else _figures(*arrays, page.labels.names, colors)
        articles.append(
            f"<article><h3>{escape(sample)}</h3> <span>{escape(title)} {value}</span>{figures}</article>"
        )
    return _section(
        "worst", "Worst samples", f"By each sample's {title} over its classes.", "".join(articles)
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
