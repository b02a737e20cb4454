"""`segscore eval` and `segscore demo`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import click

from segscore.backends.errors.readings import THRESHOLDS
from segscore.backends.sample import SampleCounts
from segscore.cli.command import command, option
from segscore.cli.options import CITYSCAPES_JSON, CLASSES, OUTPUT, READING, SCORES
from segscore.cli.outputs import Outputs, comma_list, tell
from segscore.confusion import ConfusionMatrix
from segscore.files.channels.kinds import one_for_each_table
from segscore.files.options import AUTO, FileOptions
from segscore.files.pipeline import Pipeline
from segscore.labels.scheme import Labels
from segscore.report.text import printable
from segscore.scoring.subsets import places_by
from segscore.storage.accumulator import Accumulator, state_of
from segscore.storage.columns import COUNTS
from segscore.support.errors import COMMAND

# What the demo shows if it is asked for nothing else.
_TOUR = "iou,boundary_iou,hd95"


@command(
    "eval",
    {"Classes (give one)": CLASSES, "Scores": SCORES, "Output": [*OUTPUT, CITYSCAPES_JSON], **READING},
    click.Argument(["truth"]),
    click.Argument(["pred"]),
)
def evaluate(**arguments: Any) -> None:
    """Score two folders of masks, paired by name; two files; or two COCO panoptic JSON files.

    TRUTH has the true masks, and PRED the predictions. If you do not know which options fit them, ask
    segscore inspect TRUTH PRED. For example:

    \b
      segscore eval truth/ pred/ --classes 19 --ignore 255
      segscore eval labels/ pred/ --classes 3 --scores dice,hd95
    """
    outputs = Outputs.among(arguments)
    cityscapes_json = outputs.cityscapes_json
    leaves_some_out = arguments["ignore"] or outputs.mean_over or outputs.no_background
    if cityscapes_json is not None and (
        (arguments["preset"] or "").lower() != "cityscapes" or leaves_some_out
    ):
        raise ValueError("--cityscapes-json needs --preset cityscapes, with all its classes in the means")
    parsers: dict[str, Callable[[str], object]] = {
        "classes": _parse_classes,
        "spacing": _parse_spacing,
        "tolerance": _parse_tolerance,
        "penalty": _parse_penalty,
        "iou": _parse_iou,
    }
    parsed = {name: parse(arguments[name]) for name, parse in parsers.items() if arguments[name] is not None}
    parsed["ignore"] = _parse_ignore(arguments["ignore"] or [])
    parsed |= {"scores": outputs.needed_scores(), "mean_over": None}
    choose_means = partial(_mean_classes, outputs)
    pipelines = [Pipeline(each, choose_means) for each in one_for_each_table(arguments | parsed)]
    pipeline, channels = pipelines[0], pipelines[0].options.channels
    if channels and channels.form.has_masks and 0 in channels.counted:
        outputs.for_masks(pipeline.labels)  # Raises if --no-background has left out a mask.
    if channels and channels.is_renumbered:
        outputs.refuse_indices(pipeline.labels)
    if channels and cityscapes_json is not None:
        raise ValueError("--cityscapes-json needs one class per pixel, and channels may overlap")
    outputs = replace(outputs, mean_over=None, no_background=False)  # The labels have those now.
    outputs.check({each.form: each.labels for each in pipelines})
    named = [arguments[name] for name in ("truth", "pred", "labels", "list")]
    outputs.spare(chain(named, (path for pair in pipeline.counted.pairs for path in pair.paths)))
    if outputs.by is not None:
        places_by(list(pipeline.paths), pipeline.paths, outputs.by)  # Raises now, and not after the count.
    if arguments["images"] is not None and outputs.html is None:
        raise ValueError("--images are shown on the page, and there is none; pass --html report.html")
    counts = [each.count() for each in pipelines]
    _doubt_thresholds(pipeline.options, counts[0])
    _spell_out_layers(pipeline.options)
    if cityscapes_json is not None:
        pipeline.write_cityscapes_json(cast(ConfusionMatrix, counts[0]), cityscapes_json)
    outputs.write(*counts)


@command(
    "demo",
    {
        "Options": [option("--keep", "DIR", "Leave the masks in DIR/truth and DIR/pred.", type=Path)],
        "Scores": SCORES,
        "Output": OUTPUT,
    },
)
def demo(keep: Path | None, **arguments: Any) -> None:
    """Write generated street scenes as PNG files, and score them."""
    outputs = Outputs.among(arguments)
    if is_tour := outputs == Outputs():
        outputs = Outputs(scores=[_TOUR])
    import shlex
    import tempfile

    from segscore.files.demo import CLASSES, VOID, write_demo

    with tempfile.TemporaryDirectory() as temporary:
        truth, pred = map(str, write_demo(keep or Path(temporary)))
        classes = ",".join(CLASSES)
        if keep:
            words = ["segscore", "eval", truth, pred, "--classes", classes, "--ignore", str(VOID)]
            words += ["--scores", _TOUR] if is_tour else []
            tell(f"The same as: {printable(shlex.join(words))}\n")
        given = {"truth": truth, "pred": pred, "classes": classes, "ignore": [str(VOID)]}
        click.get_current_context().invoke(evaluate, **given, **vars(outputs))


def _mean_classes(outputs: Outputs, labels: Labels) -> Sequence[int] | None:
    return outputs.conventions(labels)[1]


def _parse_classes(text: str) -> int | list[str] | str:
    if text == AUTO:
        return text
    if text.strip().removeprefix("-").isdecimal():
        return int(text)
    names = comma_list(text)
    if len(names) < 2 or not all(names):
        raise ValueError(
            f"--classes takes a number, auto, or two or more names with commas between, not {text!r}"
        )
    are_numbers = all(name.removeprefix("-").isdecimal() for name in names)
    if are_numbers and names != [str(index) for index in range(len(names))]:
        raise ValueError(
            f"--classes takes names for the values 0, 1, 2..., but {text!r} looks like stored values; "
            "map sparse codes to classes in a --labels file (`segscore presets voc` prints one)"
        )
    return names


def _parse_ignore(given: list[str]) -> list[int | str]:
    """Numbers and ranges are stored values. Any other word names a class or a group."""
    entries: list[int | str] = []
    for word in (word for text in given for word in comma_list(text)):
        if ends := re.fullmatch(r"([-+]?\d+)(?:-(-?\d+))?", word):
            values = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
            if not 0 < values.stop - values.start <= 2**16:
                raise ValueError(
                    f"a range of --ignore runs upwards over at most 65,536 values, unlike {word}"
                )
            entries += values
        elif re.fullmatch(r"[-+.\d]*", word):
            raise ValueError(f"--ignore takes whole numbers, or the names of classes, not {word!r}")
        else:
            entries.append(word)
    return entries


def _parse_spacing(text: str) -> list[float]:
    return [_number("--spacing", "numbers", word) for word in text.split(",")]


def _parse_iou(text: str) -> list[float]:
    numbers = [
        _number("--iou", "numbers, or a range as in 0.5:0.05:0.95", word) for word in re.split("[,:]", text)
    ]
    if ":" not in text:
        return numbers
    if text.count(":") != 2 or "," in text or not 0.001 <= numbers[1] <= numbers[2] - numbers[0] + 1e-9 < 1:
        raise ValueError(
            f"a range of --iou is its first, its step and its last, as in 0.5:0.05:0.95, not {text!r}"
        )
    first, step, last = numbers
    return [first + k * step for k in range(int((last - first) / step + 1e-6) + 1)]


def _parse_penalty(text: str) -> float | str:
    return text if text == "diagonal" else _number("--penalty", "a number or diagonal", text)


def _number(flag: str, words: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} takes {words}, not {text!r}") from None


def _parse_tolerance(text: str) -> float | dict[str, float]:
    number = partial(_number, "--tolerance", "a number, or one per class as in liver=5,tumour=2")
    if "=" not in text:
        return number(text)
    pairs = [word.rpartition("=") for word in comma_list(text)]
    return {name.strip(): number(value if name else text) for name, _, value in pairs}


def _spell_out_layers(options: FileOptions) -> None:
    """Whoever counts from 0 would get the layer before the one that they meant."""
    for side, choice in options.choices.items():
        if (choice.required_layer or "").isdecimal():
            tell(
                f"Note: --{side}-layer {choice.layer} counts from 1, as GDAL does; "
                "1 is the first band, or red"
            )


def _doubt_thresholds(options: FileOptions, counts: Accumulator) -> None:
    state = state_of(counts)
    if state.form.bins or not options.thresholds:
        return
    pixels = SampleCounts.split(state.as_one_sample().blocks[0][COUNTS][0], len(state.labels))
    foreground = slice(0 if state.form.ignored else 1, None)
    for side, threshold in options.thresholds.items():
        if not getattr(pixels, side)[foreground].any():
            flag = COMMAND.name(THRESHOLDS[side])
            tell(f"Note: no value lies above {flag} {threshold:g}, which is in stored units")
