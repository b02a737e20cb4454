"""Tables in HTML, for the page and for notebooks."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from segscore.report.rows import POOLED, absent_classes, class_rows, headline_rows, object_rows
from segscore.report.text import Shown, conventions, left_out, printable


def escape(text: object) -> str:
    """Users' text, safe in an element and in a quoted attribute."""
    return html.escape(printable(text))


def cell(content: str, order: float | None = None) -> str:
    """A table cell of ready markup, with the number that it sorts by."""
    return f"<td>{content}</td>" if order is None else f'<td data-order="{order}">{content}</td>'


def table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "", last: Iterable[Sequence[str]] = ()
) -> str:
    """A table from rows of `cell`. The `last` rows stay last when it is sorted."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in titles)
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    foot = "".join(f"<tr>{''.join(row)}</tr>" for row in last)
    return (
        f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody><tfoot>{foot}</tfoot>'
        "</table>"
    )


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """A table from rows of plain text, with its titles first."""
    return table(rows[0], ([cell(escape(text)) for text in row] for row in rows[1:]))


def notebook_html(summary: Mapping[str, Any], shown: Shown) -> str:
    """What `print` shows, as tables in the notebook's own style."""
    texts: list[Sequence[Sequence[str]]] = [
        *class_rows(summary, shown),
        *object_rows(summary),
        [("score", "value"), *headline_rows(summary, shown)],
    ]
    tables = list(map(text_table, texts))
    lines = (
        POOLED,
        *absent_classes(summary),
        conventions(summary, shown),
        *left_out(summary["coverage"]),
        summary["hint"],
    )
    notes = [f"<p>{escape(line)}</p>" for line in lines if line]
    return for_a_notebook("".join(tables + notes))


def for_a_notebook(markup: str) -> str:
    """The two class names tell MathJax 2 and 3 to leave a name such as $x$ alone."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def section(key: str, title: str, note: str, body: str) -> str:
    """A part of the page. `body` is ready markup."""
    return f'\n<section id="{key}"><h2>{escape(title)}</h2><p class="note">{escape(note)}</p>{body}</section>'


def scrolling(markup: str) -> str:
    """A box of limited height, in which a long table scrolls."""
    return f'<div class="scroll short">{markup}</div>'


def swatch(color: tuple[int, int, int], name: str) -> str:
    """A name behind a square of its colour."""
    return f'<span class="key"><i style="background:rgb{color}"></i>{escape(name)}</span>'
