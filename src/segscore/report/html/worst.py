"""The part of the page that shows the worst samples: of all classes, or of the one that is chosen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from segscore.labels.scheme import Labels, background_of
from segscore.report import colors
from segscore.report.html.markup import escape, section, swatch
from segscore.report.html.pictures import Canvas, Painter, palette_of
from segscore.report.text import MISSED

# The bytes that all pictures together may take, and their longer side in pixels.
_BUDGET, _LARGE, _SLICE, _SMALL = 7_000_000, 512, 320, 288
_LEGEND_CLASSES = 24


class Worst(NamedTuple):
    """A sample on the page."""

    sample: str | int
    score: str
    # The class or the group whose errors are drawn, and its classes.
    name: str
    classes: Sequence[int]


class Gallery(NamedTuple):
    """The worst samples of one class or group; or of all, if it has no name."""

    name: str | None
    note: str
    samples: Sequence[Worst]


def worst_section(
    galleries: Sequence[Gallery], labels: Labels, readers: Sequence[Callable[[Any], Any]]
) -> str:
    """One gallery is visible at a time, and the page's script changes which."""
    figures = _figures(galleries, labels, readers)
    options = "".join(
        f"<option>{escape('all classes' if each.name is None else each.name)}</option>" for each in galleries
    )
    parts = [f'<p><label>Of <select id="chosen">{options}</select></label></p>']
    for k, gallery in enumerate(galleries):
        articles = (
            f"<article><h3>{escape(each.sample)}</h3> "
            f"<span>{escape(each.score)}</span>{figures.get((k, rank), '')}</article>"
            for rank, each in enumerate(gallery.samples)
        )
        note = gallery.note if gallery.samples else f"{gallery.note} It has no errors."
        legend = _error_legend(gallery.name) if k and (k, 0) in figures else ""
        kind = 'class="gallery of-one" hidden' if k else 'class="gallery"'
        parts.append(f'<div {kind}><p class="note">{escape(note)}</p>{"".join(articles)}{legend}</div>')
    note = (
        "A class weighs less in a sample where it is far smaller than usual, so stray pixels do not decide."
    )
    return section("worst", "Worst samples", note, "".join(parts))


def _figures(
    galleries: Sequence[Gallery], labels: Labels, readers: Sequence[Callable[[Any], Any]]
) -> dict[tuple[int, int], str]:
    """The pictures by gallery and rank. Each sample is read once, and the budget goes to the worst first."""
    places = [(k, rank) for k, gallery in enumerate(galleries) for rank in range(len(gallery.samples))]
    places.sort(key=lambda place: (place[0] > 0, place[1]))  # The gallery of all classes comes first.
    by_sample: dict[object, list[tuple[int, int]]] = {}
    for k, rank in places:
        by_sample.setdefault(galleries[k].samples[rank].sample, []).append((k, rank))
    drawn = {}
    for sample, own in by_sample.items():
        try:
            canvas = next(filter(None, (read(sample) for read in readers)), None)
        except (OSError, ValueError) as error:  # The scores stand, even if their files have gone.
            drawn[own[0]] = f'<p class="note">There is no picture: {escape(error)}</p>'
            continue
        if canvas:
            painter = Painter(canvas, len(labels), background_of(labels))
            for k, rank in own:
                worst = galleries[k].samples[rank]
                drawn[k, rank] = (
                    _of_one_class(painter, worst) if k else _of_all_classes(painter, worst, labels)
                )
    kept, left = {}, _BUDGET
    for place in filter(drawn.__contains__, places):
        fits = len(drawn[place]) <= left
        kept[place] = (
            drawn[place] if fits else '<p class="note">Its picture would make the page too large.</p>'
        )
        left -= len(kept[place])
    return kept


def _of_all_classes(painter: Painter, worst: Worst, labels: Labels) -> str:
    views: dict[str, Canvas] = dict(painter.views(worst.classes))
    palette, present = palette_of(list(views.values()), colors.class_colors(labels))
    longest = _LARGE if len(views) == 1 else _SLICE
    figures = []
    for place, view in views.items():
        if view.photograph is not None and len(views) == 1:
            figures.append(_figure("image", place, painter.of_photograph(view, longest)))
        figures += [
            _figure("truth", place, painter.of_classes(view, view.truth, palette, longest)),
            _figure("prediction", place, painter.of_classes(view, view.pred, palette, longest)),
            _figure(
                "errors", place, painter.of_errors(view, worst.classes, longest), f"errors of {worst.name}"
            ),
        ]
        if view.fates is not None:
            figures.append(_figure("objects", place, painter.of_objects(view, longest)))
    keys = [swatch(tuple(palette[k].tolist()), labels.names[k]) for k in sorted(present[:_LEGEND_CLASSES])]
    legend = " ".join([*keys, swatch(colors.NO_CLASS, MISSED), escape(painter.canvas.remark)])
    kind = "figures" if len(views) == 1 else "figures slices"
    fates = " ".join(swatch(color, name) for name, color in list(colors.FATES.items())[1:])
    objects = "" if painter.canvas.fates is None else f'<p class="legend">objects: {fates}</p>'
    return (
        f'<div class="{kind}">{"".join(figures)}</div>'
        f'<p class="legend">{legend}</p>{_error_legend(worst.name)}{objects}'
    )


def _of_one_class(painter: Painter, worst: Worst) -> str:
    views = ((place, painter.around(view, worst.classes)) for place, view in painter.views(worst.classes))
    figures = (
        _figure("errors", place, painter.of_errors(view, worst.classes, _SMALL)) for place, view in views
    )
    return f'<div class="figures close">{"".join(figures)}</div>'


def _figure(kind: str, place: str, url: str, caption: str = "") -> str:
    text = escape(", ".join(filter(None, [caption or kind, place])))
    return f'<figure><img alt="{kind}" src="{url}"><figcaption>{text}</figcaption></figure>'


def _error_legend(name: str | None) -> str:
    keys = {
        colors.HIT: f"{name}: right",
        colors.MISS: "missed",
        colors.FALSE_POSITIVE: "false positive",
        colors.OTHER_ERROR: "other errors",
        colors.NO_CLASS: "not scored",
    }
    return f'<p class="legend">{" ".join(swatch(*key) for key in keys.items())}</p>'
