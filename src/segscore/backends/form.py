"""The forms of a table of counts. Each is a stack of *layers*, and each layer a rectangle.

| kind        | a layer for  | its rows                         | its columns                            |
|-------------|--------------|----------------------------------|----------------------------------------|
| matrix      | everything   | the true classes, ignored, stray | the same, as predicted                 |
| channels    | each channel | 0, 1, ignored, stray             | the same, as predicted                 |
| curves      | each class   | the bins of the score, stray     | negatives, positives, and two moments  |
| calibration | everything   | the bins of confidence, stray    | wrong, right, and the confidence's sum |

The last two are *binned*. There a pixel adds 1 to one of the first two columns, and an amount to each of the
others; score_bins.py says which. Ignored pixels add nothing.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from segscore.backends.score_bins import SCORE_BINS
from segscore.support.rounding import round_up

Kind: TypeAlias = Literal["matrix", "channels", "curves", "calibration"]
BIN_COLUMNS = 4
MOST_CURVES, MOST_CONFIDENCE_BINS = 256, 10_000


class Form(NamedTuple):
    """What a table counts, apart from its classes."""

    kind: Kind = "matrix"
    layers: int = 1
    bins: int = 0  # 0 unless it is binned.
    # The ignored values of each layer's mask. It is empty if the truth holds classes; see `has_masks`.
    ignored: tuple[tuple[int, ...], ...] = ()

    def layer_shape(self, codes: int) -> tuple[int, int]:
        """The rows and columns of a layer. Binned rows are padded to whole segments of a private table."""
        return (round_up(self.bins + 1, 4), BIN_COLUMNS) if self.bins else (codes, codes)

    @property
    def has_masks(self) -> bool:
        """Whether the truth is a mask of 0 and 1 for each layer, and not one class per pixel."""
        return bool(self.ignored)

    @property
    def is_layered(self) -> bool:
        """Whether the prediction has an axis of the layers."""
        return self.kind in ("channels", "curves")

    @property
    def description(self) -> str:
        """What a message calls counts of this form."""
        name = {"matrix": "ConfusionMatrix", "channels": "MultiLabel"}.get(self.kind, self.kind.capitalize())
        details = [f"{self.bins} bins"] if self.kind == "calibration" else []
        if ignored := sorted({each for each in self.ignored if each}):
            details.append(f"ignoring {ignored}")
        if self.kind == "curves" and self.has_masks:
            details.append("for masks")
        return f"counts of {name}" + (f" ({', '.join(details)})" if details else "")


MATRIX = Form()
# Those of a calibration, unless the user gives another number.
CONFIDENCE_BINS = 15


def form_of(kind: Kind, classes: int, bins: int = 0, ignored: tuple[tuple[int, ...], ...] = ()) -> Form:
    """The form of a kind for so many classes. `bins` is for a calibration. Raises past a limit."""
    if kind == "calibration":
        if not 1 <= bins <= MOST_CONFIDENCE_BINS:
            raise ValueError(f"there may be from 1 to {MOST_CONFIDENCE_BINS:,} bins, and not {bins}")
        return Form(kind, 1, bins)
    if kind == "curves" and classes > MOST_CURVES:
        raise ValueError(
            f"curves take 14 MB for each class, and are limited to {MOST_CURVES}, not {classes:,}"
        )
    if len(ignored) != classes and (ignored or kind == "channels"):
        raise ValueError(f"there are ignored values for {len(ignored)} of {classes} channels")
    return Form(kind, classes, SCORE_BINS if kind == "curves" else 0, ignored)


def require_same_form(first: Form, second: Form, verb: str) -> None:
    """Raise unless two tables count the same thing. Their labels tell whether they have as many layers."""
    if first != second and (first.layers == second.layers or first.kind != second.kind):
        raise ValueError(f"{first.description} cannot be {verb} with {second.description}")
