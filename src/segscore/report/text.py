"""Numbers and names as every report shows them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

HEADLINE_TITLES = {
    "miou": "mIoU",
    "mean_dice": "mean Dice",
    "mean_accuracy": "mean accuracy",
    "pixel_accuracy": "pixel accuracy",
    "fw_iou": "frequency-weighted IoU",
    "kappa": "kappa",
    "mcc": "MCC",
}
COLUMN_TITLES = {"iou": "IoU", "dice": "Dice", "precision": "precision", "recall": "recall"}


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def fraction(value: float | None) -> str:
    """A score to four places, or a dash where it is undefined."""
    return "-" if value is None else f"{value:.4f}"


def amount(value: float) -> str:
    """A number of pixels, which weights may make fractional."""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}" if value >= 1 else f"{value:.3g}"


def conventions(summary: Mapping[str, Any]) -> str:
    """What a reader must know to compare a mean with one from elsewhere."""
    encodings = summary["encodings"]
    parts = [
        f"means over {summary['classes_in_mean']} of {len(summary['classes'])} classes",
        f"absent: {summary['absent']}",
        *([f"preset: {encodings['preset']}"] if encodings["preset"] else []),
        f"truth: {encodings['truth']}",
        f"prediction: {encodings['pred']}",
        f"ignore: {', '.join(map(str, summary['ignore'])) or 'none'}",
    ]
    return printable("; ".join(parts))
