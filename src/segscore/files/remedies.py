"""Messages that say what a file holds and which option would read it. Each follows the file's name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from segscore.files.rules import Rules, threshold_flag
from segscore.labels import Labels, abridge


def stray_values(side: str, rules: Rules, values: Sequence[float]) -> str:
    """For stored values that are no class."""
    labels, found = rules.labels, _holds(values)
    two = f"for two classes, --binary with {threshold_flag(side)} T makes foreground of what lies above T"
    if any(value != value for value in values):
        return f"{found}; if NaN marks pixels with no data, pass --nodata nan"
    if any(isinstance(value, float) for value in values):
        return f"{found}, but labels must be whole numbers; {two}"
    if rules.dataset:
        ids = getattr(labels, f"{side}_ids")
        other = "index" if ids == "raw" else "raw"
        return (
            f"{found}, which the {ids} ids of {labels.preset or 'the --labels file'} do not include; "
            f"if it holds {other} ids, pass --{side}-ids {other}"
        )
    if getattr(labels, f"{side}_map") is not None:
        return f"{found}, which {side}_map does not list; map every value to a class or to None"
    found += f", but the classes are 0 to {len(labels) - 1}; "
    if len(labels) == 2 and len(values) == 1 and values[0] > 2:
        return found + f"if it is the foreground, pass --binary; if it marks void, --ignore {values[0]}"
    if len(labels) == 2 and len(values) > 8:
        return found + two
    if list(values) == [len(labels)]:
        return found + (
            f"if the labels start at 1, pass --classes {len(labels) + 1} --ignore 0; "
            f"if it marks void, --ignore {values[0]}"
        )
    void = f"--ignore {values[0]}" if len(values) == 1 else "--ignore"
    return found + f"check --classes, pass {void} for void pixels, or map sparse codes with --labels"


def not_binary(side: str, values: Sequence[float], known: dict[int, str]) -> str:
    """For a side that holds more than 0 and one positive value."""
    before = "".join(f" (and {path} holds {value})" for value, path in known.items())
    return (
        f"{_holds(values)}{before}, but --binary takes 0 and one positive value, the same in all files of a "
        f"side; pass {threshold_flag(side)} T to make foreground of what lies above T, or --ignore for void"
    )


def foreground_is_ignored(value: int) -> str:
    return (
        f"holds {value}, which is in --ignore, and no prediction holds another positive value; "
        f"if it is the foreground, pass --threshold 0; if it marks void there too, --nodata {value}"
    )


def unknown_colors(side: str, colors: Sequence[Any], grey: bool) -> str:
    found = f"has the colour{'s' * (len(colors) > 1)} {abridge(colors)}, which no class has"
    if grey:
        return f"{found}; it is all grey, so if it holds ids, pass --{side}-ids raw or --{side}-ids index"
    return f"{found}; check for BGR order or smoothed edges, or add colours in a --labels file"


def not_grey(side: str, rules: Rules, color: tuple[int, ...]) -> str:
    found = f"has colours, such as {color}"
    if side in rules.thresholds or rules.binary:
        return f"{found}, but two classes are read from grey values; give colours in a --labels file"
    if rules.labels.colors:
        return f"{found}, but --{side}-ids says that it holds ids; leave that option out to read colours"
    return f"{found}, but there is no colour table; use a --preset or a --labels file that has colours"


def lossy(side: str, compression: str) -> str:
    remedy = "" if side == "mask" else f", or for two classes pass {threshold_flag(side)}"
    return f"is {compression}, whose lossy compression changes values near edges; save it as PNG{remedy}"


def ids_unknown(labels: Labels) -> str:
    return (
        f"holds ids, and the raw ids of {labels.preset or 'the --labels file'} overlap its class indices, "
        f"so a wrong guess would pass unseen; pass --pred-ids index for 0 to {len(labels) - 1}, "
        "or --pred-ids raw for the dataset's own ids"
    )


def nodata_is_a_class(value: int, name: str, can_ignore: bool) -> str:
    return (
        f"is tagged with the nodata value {value}, which is also the class {name!r}; "
        f"pass --nodata none to score those pixels{f', or --ignore {value} to drop them' * can_ignore}"
    )


def foreground_is_nodata(value: float) -> str:
    return (
        f"is tagged with the nodata value {value:g}, and no file on its side holds another positive value; "
        f"if it is the foreground, pass --nodata none; if it marks no data, --nodata {value:g}"
    )


def threshold_above_all(flag: str, threshold: float, top: int) -> str:
    return (
        f"can store only 0 to {top}, whatever it shows, so nothing in it lies above {flag} {threshold:g}; "
        f"for masks that hold 0 and one other value, pass {flag} 0"
    )


def threshold_in_wrong_units(flag: str, threshold: float, top: int) -> str:
    scale = 255 if top <= 255 else 65535
    return (
        f"holds whole numbers up to {top}, but {flag} {threshold:g} is a fraction; "
        f"a threshold is in stored units, so for 0 to {scale} pass {flag} {int(threshold * scale)}"
    )


def _holds(values: Sequence[float]) -> str:
    shown = [float(f"{value:.7g}") if isinstance(value, float) else value for value in values]
    return f"holds the value{'s' * (len(values) > 1)} {abridge(shown)}"
