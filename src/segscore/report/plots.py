"""The heat map, bars, curves and the reliability diagram, drawn with matplotlib."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segscore.report.text import MISSED, amount, number, percent_label, printable, shorten, titled
from segscore.support.optional import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Beyond these many classes, cells go without numbers, and then only every n-th class is named.
_NUMBERED, _NAMED = 30, 160
_GRID = 1000
_SCALES = {
    "row": "% of the true class",
    "column": "% of the predicted class",
    "total": "% of all scored pixels",
    None: "pixels",
}
# Without these, matplotlib reads a name such as $x$ as a formula.
_LITERAL = {"parse_math": False, "usetex": False}


def heat_map(names: Sequence[str], values: NDArray[Any], normalize: str | None, ax: Any) -> Figure:
    """The confusion matrix in colour. `values` has one more column than rows if pixels were missed."""
    inches = _length(len(names), margin=3.2, each=0.33)
    ax = ax or _axes(inches + 1.2, inches)
    colors, ticker = (_matplotlib(name) for name in ("colors", "ticker"))
    top = 1 if normalize in ("row", "column") else np.nanmax(values)
    # On a linear scale, the few percent that matter off the diagonal would look white.
    scale = colors.PowerNorm(0.5, vmin=0, vmax=top)
    shades = _matplotlib("pyplot").get_cmap("Blues").with_extremes(bad="#dddddd")
    image = ax.imshow(values, cmap=shades, norm=scale, interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, label=_SCALES[normalize], shrink=min(0.8, 6 / inches))
    if normalize:
        bar.formatter = ticker.FuncFormatter(lambda share, _: f"{100 * share:g}")
    columns = [*names, MISSED][: values.shape[1]]
    slant = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        if len(names) <= _NUMBERED
        else {"rotation": 90}
    )
    _name_ticks(ax.xaxis, columns, **slant)
    _name_ticks(ax.yaxis, names)
    ax.set(xlabel="prediction", ylabel="truth", title="Confusion matrix")
    ax.grid(False)
    if len(names) <= _NUMBERED:
        for row, column in np.argwhere(values > (0.001 if normalize else 0)):
            value = values[row, column].item()
            text = percent_label(value) if normalize else _brief(value)
            ink = "white" if scale(value) > 0.6 else "black"
            size = 11 if len(names) <= 6 else 8 if normalize else 6.5
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)
    return ax.figure


def bars(
    names: Sequence[str], values: NDArray[Any], title: str, unit: str | None, mean: float, note: str, ax: Any
) -> Figure:
    """One bar per class, in class order, and a line at the mean. A score without a `unit` lies in 0..1."""
    ax = ax or _axes(7, _length(len(names), margin=1.6, each=0.26))
    drawn = ax.barh(range(len(names)), np.nan_to_num(values, posinf=0), color="#3b6cb0")
    if len(names) <= _NAMED:
        texts = [
            "undefined" if np.isnan(value) else number(value, unit) if unit else f"{value:.3f}"
            for value in values
        ]
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
        ax.bar_label(drawn, texts, padding=3, fontsize=_font(len(names)) - 1, bbox=backing)
    if math.isfinite(mean):
        ax.axvline(mean, color="#d62839", linestyle="--", linewidth=1, zorder=1)
    _name_ticks(ax.yaxis, names)
    ax.margins(x=0.15)
    ax.set(
        xlim=None if unit else (0, 1.1),
        ylim=(len(names) - 0.4, -0.6),
        xlabel=titled(title, unit),
        ylabel="class",
    )
    ax.set_title(
        textwrap.fill(f"{title} per class; mean {number(mean, unit)} {note}", 80), fontsize=10, **_LITERAL
    )
    ax.spines[["top", "right"]].set_visible(False)
    return ax.figure


def curves(
    lines: Mapping[str, tuple[NDArray[Any], NDArray[Any]]], titles: tuple[str, str], ax: Any
) -> Figure:
    """Lines in the unit square, by their legends. `titles` are those of x and y."""
    ax = ax or _axes(5.5, 5)
    drawn = [ax.plot(*thinned(*points), linewidth=1.5)[0] for points in lines.values()]
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=titles[0], ylabel=titles[1], aspect="equal")
    if 0 < len(lines) <= _NUMBERED:
        legend = ax.legend(drawn, list(map(printable, lines)), fontsize=_font(3 * len(lines)) - 1)
        for text in legend.get_texts():
            text.set(**_LITERAL)
    return ax.figure


def thinned(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Of a line in the unit square, the points at which it enters or leaves a cell of a fine grid."""
    moves = (np.diff(np.floor(x * _GRID)) != 0) | (np.diff(np.floor(y * _GRID)) != 0)
    kept = np.append(True, moves) | np.append(moves, True)
    return x[kept], y[kept]


def reliability(
    confidence: NDArray[Any], accuracy: NDArray[Any], shares: NDArray[Any], title: str, ax: Any
) -> Figure:
    """Each bin's accuracy at its mean confidence, over bars for its share of the pixels."""
    ax, width, filled = ax or _axes(5.5, 5), 1 / len(shares), shares > 0
    ax.bar(
        np.arange(len(shares)) * width,
        shares,
        width,
        align="edge",
        color="#d9dee7",
        label="share of the pixels",
    )
    ax.plot([0, 1], [0, 1], color="#586274", linestyle="--", linewidth=1, label="calibrated")
    ax.plot(
        confidence[filled], accuracy[filled], marker="o", color="#3b6cb0", label="accuracy", clip_on=False
    )
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="accuracy", title=title, aspect="equal")
    ax.legend(loc="upper left")
    return ax.figure


def _matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot()")


def _axes(width: float, height: float) -> Any:
    return _matplotlib("pyplot").subplots(figsize=(width, height), layout="constrained")[1]


def _length(classes: int, margin: float, each: float) -> float:
    """Inches for an axis of classes: `each` while they are few, and never less than a line of small type."""
    return margin + max(each * min(classes, _NUMBERED), 0.115 * min(classes, _NAMED))


def _font(classes: int) -> float:
    return 10 if classes <= _NUMBERED + 1 else 7


def _name_ticks(axis: Any, names: Sequence[str], **style: Any) -> None:
    shown = range(0, len(names), math.ceil(len(names) / _NAMED))
    axis.set_ticks(shown, [shorten(names[k]) for k in shown], fontsize=_font(len(names)), **_LITERAL, **style)


def _brief(count: float) -> str:
    """A count in about four characters."""
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.{int(count < 10 * size)}f}{letter}"
    return amount(count) if count < 10 else f"{count:.0f}"
