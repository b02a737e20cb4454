"""`segscore eval` and `segscore demo`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from segscore.backends.errors.readings import THRESHOLDS
from segscore.backends.sample import SampleCounts
from segscore.cli.outputs import (
    AbsentOption,
    ByOption,
    CityscapesOption,
    CsvOption,
    HtmlOption,
    JsonOption,
    MeanOverOption,
    NoBackgroundOption,
    Outputs,
    RequireOption,
    SaveOption,
    ScoresOption,
    TitleOption,
    comma_list,
    tell,
)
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


def _option(panel: str, flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, rich_help_panel=panel)


_classes = partial(_option, "Classes (give one)")
_values = partial(_option, "Stored values")
_channels = partial(_option, "Layers and channels")
_grids = partial(_option, "Sizes and grids")
_files = partial(_option, "Files")
_measures = partial(_option, "Measures")
_machine = partial(_option, "Machine")


def evaluate(
    truth: Annotated[str, typer.Argument(help="A folder of true masks, or one file.")],
    pred: Annotated[str, typer.Argument(help="A folder of predictions, or one file.")],
    classes: Annotated[
        str | None,
        _classes("--classes", "N|a,b,c|auto", "Their number, their names in order, or the values found."),
    ] = None,
    preset: Annotated[str | None, _classes("--preset", "NAME", "A dataset; see segscore presets.")] = None,
    labels: Annotated[Path | None, _classes("--labels", "FILE", "A label list, or a TOML scheme.")] = None,
    binary: Annotated[bool, _classes("--binary", None, "0 and one positive value on each side.")] = False,
    instances: Annotated[
        bool, _classes("--instances", None, "An id for each object, and 0 around them.")
    ] = False,
    ignore: Annotated[
        list[str] | None,
        _values("--ignore", "V", "Drop pixels whose truth is V: values, ranges, classes or groups."),
    ] = None,
    truth_ids: Annotated[
        str | None,
        _values("--truth-ids", "IDS", "raw: a dataset's own (default); index: 0..C-1; one-based: 1..C."),
    ] = None,
    pred_ids: Annotated[
        str | None, _values("--pred-ids", "IDS", "The same for predictions; default: the preset's.")
    ] = None,
    truth_palette: Annotated[
        str | None,
        _values("--truth-palette", "index|shown", "Read palettes by their indices or their looks."),
    ] = None,
    pred_palette: Annotated[
        str | None, _values("--pred-palette", "index|shown", "The same for predictions.")
    ] = None,
    mask_palette: Annotated[
        str | None, _values("--mask-palette", "index|shown", "The same for masks.")
    ] = None,
    unknown_colors: Annotated[
        str, _values("--unknown-colors", "error|void", "What a colour is that no class has. Default: error.")
    ] = "error",
    nodata: Annotated[
        str | None, _values("--nodata", "V|none", "The no-data value, in place of the files' own tags.")
    ] = None,
    threshold: Annotated[
        float | None, _values("--threshold", "T", "Predictions above T, in stored units, are foreground.")
    ] = None,
    truth_threshold: Annotated[
        float | None, _values("--truth-threshold", "T", "The same for the truth.")
    ] = None,
    multilabel: Annotated[
        bool, _channels("--multilabel", None, "Files have a channel for each class, and those may overlap.")
    ] = False,
    truth_layer: Annotated[
        str | None,
        _channels("--truth-layer", "NAME|N", "The array, band or colour channel to read; N counts from 1."),
    ] = None,
    pred_layer: Annotated[
        str | None, _channels("--pred-layer", "NAME|N", "The same for predictions.")
    ] = None,
    mask_layer: Annotated[
        str | None,
        _channels("--mask-layer", "NAME|N", "The same for masks; without --mask, of the truth's file."),
    ] = None,
    pred_axis: Annotated[
        int | None,
        _channels("--pred-axis", "N", "The axis with a score per class; 0 is the first, -1 the last."),
    ] = None,
    truth_axis: Annotated[
        int | None, _channels("--truth-axis", "N", "The truth's axis of channels, if in doubt.")
    ] = None,
    resize: Annotated[
        str | None, _grids("--resize", "MODE", "Scale predictions to the truth: nearest or nearest-exact.")
    ] = None,
    align: Annotated[
        str,
        _grids(
            "--align", "check|index|truth", "Refuse other grids (default), go by index, or resample them."
        ),
    ] = "check",
    uncovered: Annotated[
        str | None,
        _grids("--uncovered", "miss|drop", "For truth that an aligned prediction does not cover."),
    ] = None,
    nifti_axes: Annotated[
        str | None,
        _grids("--nifti-axes", "ORDER", "How other formats hold a NIfTI volume: xyz, zyx, zxy or yxz."),
    ] = None,
    spacing: Annotated[
        str | None,
        _measures("--spacing", "A,B,C", "A pixel's size in mm along each axis; default: the headers'."),
    ] = None,
    tolerance: Annotated[
        str | None, _measures("--tolerance", "T|a=T,b=U", "For nsd: the distance that counts as right.")
    ] = None,
    surface: Annotated[
        str | None, _measures("--surface", "CONVENTION", "For distances: deepmind (default), monai or medpy.")
    ] = None,
    penalty: Annotated[
        str | None,
        _measures(
            "--penalty",
            "X|diagonal",
            "The distance if a side is empty; default: infinite, or 374 for lesions.",
        ),
    ] = None,
    band: Annotated[
        float | None,
        _measures("--band", "RATIO", "For boundary_iou: its width over the diagonal; default: 0.02."),
    ] = None,
    components: Annotated[
        bool, _measures("--components", None, "Score connected components as objects.")
    ] = False,
    iou: Annotated[
        str | None, _measures("--iou", "T,U|A:STEP:B", "The least IoU at which objects match; default: 0.5.")
    ] = None,
    min_size: Annotated[
        int | None, _measures("--min-size", "N", "Leave out objects of fewer pixels.")
    ] = None,
    dilation: Annotated[
        int | None, _measures("--dilation", "N", "For lesions: how far the truth is dilated; default: 3.")
    ] = None,
    min_volume: Annotated[
        float | None, _measures("--min-volume", "V", "Leave out true lesions of at most V mm^3; default: 50.")
    ] = None,
    mask: Annotated[str | None, _files("--mask", "DIR", "Drop pixels where these masks are zero.")] = None,
    truth_suffix: Annotated[
        str | None, _files("--truth-suffix", "S", "Take only names that end in S, and pair them without it.")
    ] = None,
    pred_suffix: Annotated[str | None, _files("--pred-suffix", "S", "The same for predictions.")] = None,
    mask_suffix: Annotated[str | None, _files("--mask-suffix", "S", "The same for masks.")] = None,
    truth_pattern: Annotated[
        str | None,
        _files("--truth-pattern", "P", "Take only paths like '{id}/seg.nii.gz', or '{id}/{class}.nii.gz'."),
    ] = None,
    pred_pattern: Annotated[str | None, _files("--pred-pattern", "P", "The same for predictions.")] = None,
    mask_pattern: Annotated[str | None, _files("--mask-pattern", "P", "The same for masks.")] = None,
    missing: Annotated[
        str, _files("--missing", "error|skip|empty", "For a truth that has no prediction. Default: error.")
    ] = "error",
    listed: Annotated[Path | None, _files("--list", "FILE", "Score only these names, one per line.")] = None,
    images: Annotated[
        Path | None, _files("--images", "DIR", "Photographs or scans, to show under the page's pictures.")
    ] = None,
    errors: Annotated[
        Path | None,
        _files("--errors", "DIR", "Write each sample's error map, in its truth's format and grid."),
    ] = None,
    threads: Annotated[int | None, _machine("--threads", "N", "Default: one per core.")] = None,
    scheduler: Annotated[str | None, _machine("--scheduler", "ADDRESS", "Count on a Dask cluster.")] = None,
    scores: ScoresOption = None,
    absent: AbsentOption = None,
    mean_over: MeanOverOption = None,
    no_background: NoBackgroundOption = False,
    by: ByOption = None,
    require: RequireOption = None,
    title: TitleOption = None,
    json: JsonOption = None,
    csv: CsvOption = None,
    html: HtmlOption = None,
    save: SaveOption = None,
    cityscapes_json: CityscapesOption = None,
) -> None:
    """Score two folders of masks, paired by name; two files; or two COCO panoptic JSON files."""
    arguments = dict(locals())
    outputs = Outputs.among(arguments)
    is_official = (preset or "").lower() == "cityscapes" and not (ignore or mean_over or no_background)
    if cityscapes_json is not None and not is_official:
        raise ValueError("--cityscapes-json needs --preset cityscapes, with all its classes in the means")
    parsed = {
        "classes": None if classes is None else _parse_classes(classes),
        "ignore": _parse_ignore(ignore or []),
        "spacing": None if spacing is None else _parse_spacing(spacing),
        "tolerance": None if tolerance is None else _parse_tolerance(tolerance),
        "penalty": _parse_penalty(penalty),
        "iou": None if iou is None else _parse_iou(iou),
        "list": listed,
        "scores": outputs.needed_scores(),
        "mean_over": None,
    }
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
    outputs.spare(
        [truth, pred, labels, listed, *(path for pair in pipeline.counted.pairs for path in pair.paths)]
    )
    if outputs.by is not None:
        places_by(list(pipeline.paths), pipeline.paths, outputs.by)  # Raises now, and not after the count.
    if images is not None and html is None:
        raise ValueError("--images are shown on the page, and there is none; pass --html report.html")
    counts = [each.count() for each in pipelines]
    _doubt_thresholds(pipeline.options, counts[0])
    _spell_out_layers(pipeline.options)
    if cityscapes_json is not None:
        pipeline.write_cityscapes_json(cast(ConfusionMatrix, counts[0]), cityscapes_json)
    outputs.write(*counts)


def demo(
    keep: Annotated[
        Path | None, typer.Option("--keep", metavar="DIR", help="Leave the masks in DIR/truth and DIR/pred.")
    ] = None,
    scores: ScoresOption = None,
    absent: AbsentOption = None,
    mean_over: MeanOverOption = None,
    no_background: NoBackgroundOption = False,
    by: ByOption = None,
    require: RequireOption = None,
    title: TitleOption = None,
    json: JsonOption = None,
    csv: CsvOption = None,
    html: HtmlOption = None,
    save: SaveOption = None,
) -> None:
    """Write generated street scenes as PNG files, and score them."""
    outputs = Outputs.among(locals())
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
        evaluate(truth, pred, classes, ignore=[str(VOID)], **vars(outputs))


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


def _parse_penalty(text: str | None) -> float | str | None:
    return text if text is None or text == "diagonal" else _number("--penalty", "a number or diagonal", text)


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
