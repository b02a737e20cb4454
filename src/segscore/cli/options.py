"""The options of `eval`, and those that several commands share, by the sections of `--help`."""

from pathlib import Path

from segscore.cli.command import Sections, flag, option, repeated

CLASSES = [
    option("--classes", "N|a,b,c|auto", "Their number, their names in order, or the values found."),
    option("--preset", "NAME", "A dataset; see segscore presets."),
    option("--labels", "FILE", "A label list, or a TOML scheme.", type=Path),
    flag("--binary", "0 and one positive value on each side."),
    flag("--instances", "An id for each object, and 0 around them."),
]
READING: Sections = {
    "Stored values": [
        repeated("--ignore", "V", "Drop pixels whose truth is V: values, ranges, classes or groups."),
        option("--truth-ids", "IDS", "raw: a dataset's own (default); index: 0..C-1; one-based: 1..C."),
        option("--pred-ids", "IDS", "The same for predictions; default: the preset's."),
        option("--truth-palette", "index|shown", "Read palettes by their indices or their looks."),
        option("--pred-palette", "index|shown", "The same for predictions."),
        option("--mask-palette", "index|shown", "The same for masks."),
        option(
            "--unknown-colors",
            "error|void",
            "What a colour is that no class has. Default: error.",
            default="error",
        ),
        option("--nodata", "V|none", "The no-data value, in place of the files' own tags."),
        option("--threshold", "T", "Predictions above T, in stored units, are foreground.", type=float),
        option("--truth-threshold", "T", "The same for the truth.", type=float),
    ],
    "Layers and channels": [
        flag("--multilabel", "Files have a channel for each class, and those may overlap."),
        option("--truth-layer", "NAME|N", "The array, band or colour channel to read; N counts from 1."),
        option("--pred-layer", "NAME|N", "The same for predictions."),
        option("--mask-layer", "NAME|N", "The same for masks; without --mask, of the truth's file."),
        option("--pred-axis", "N", "The axis with a score per class; 0 is the first, -1 the last.", type=int),
        option("--truth-axis", "N", "The truth's axis of channels, if in doubt.", type=int),
    ],
    "Sizes and grids": [
        option("--resize", "MODE", "Scale predictions to the truth: nearest or nearest-exact."),
        option(
            "--align",
            "check|index|truth",
            "Refuse other grids (default), go by index, or resample them.",
            default="check",
        ),
        option("--uncovered", "miss|drop", "For truth that an aligned prediction does not cover."),
        option("--nifti-axes", "ORDER", "How other formats hold a NIfTI volume: xyz, zyx, zxy or yxz."),
    ],
    "Measures": [
        option("--spacing", "A,B,C", "A pixel's size in mm along each axis; default: the headers'."),
        option("--tolerance", "T|a=T,b=U", "For nsd: the distance that counts as right."),
        option("--surface", "CONVENTION", "For distances: deepmind (default), monai or medpy."),
        option(
            "--penalty",
            "X|diagonal",
            "The distance if a side is empty; default: infinite, or 374 for lesions.",
        ),
        option(
            "--band", "RATIO", "For boundary_iou: its width over the diagonal; default: 0.02.", type=float
        ),
        flag("--components", "Score connected components as objects."),
        option("--iou", "T,U|A:STEP:B", "The least IoU at which objects match; default: 0.5."),
        option("--min-size", "N", "Leave out objects of fewer pixels.", type=int),
        option("--dilation", "N", "For lesions: how far the truth is dilated; default: 3.", type=int),
        option("--min-volume", "V", "Leave out true lesions of at most V mm^3; default: 50.", type=float),
    ],
    "Files": [
        option("--mask", "DIR", "Drop pixels where these masks are zero."),
        option("--truth-suffix", "S", "Take only names that end in S, and pair them without it."),
        option("--pred-suffix", "S", "The same for predictions."),
        option("--mask-suffix", "S", "The same for masks."),
        option("--truth-pattern", "P", "Take only paths like '{id}/seg.nii.gz', or '{id}/{class}.nii.gz'."),
        option("--pred-pattern", "P", "The same for predictions."),
        option("--mask-pattern", "P", "The same for masks."),
        option(
            "--missing",
            "error|skip|empty",
            "For a truth that has no prediction. Default: error.",
            default="error",
        ),
        option("--list", "FILE", "Score only these names, one per line.", type=Path),
        option("--images", "DIR", "Photographs or scans, to show under the page's pictures.", type=Path),
        option(
            "--errors", "DIR", "Write each sample's error map, in its truth's format and grid.", type=Path
        ),
    ],
    "Machine": [
        option("--threads", "N", "Default: one per core.", type=int),
        option("--scheduler", "ADDRESS", "Count on a Dask cluster."),
    ],
}

MEANS = [
    option(
        "--absent",
        "POLICY",
        "How a class that is in neither input enters a mean: skip, zero, one or skip-empty-truth. "
        "By default skip; a preset has its own for pooled scores.",
    ),
    repeated(
        "--mean-over",
        "a,b",
        "Take the class means over these: names, indices, ranges such as 1-5, groups, or all.",
    ),
    flag("--no-background", "Leave class 0 out of the means."),
]
BY = option("--by", "REGEX", "Score subsets too: the match, or its first group, in each truth's path or id.")
JSON = option("--json", "PATH|-", "Write every score as JSON; with -, to standard output alone.")
SCORES = [
    repeated(
        "--scores", "a,b", "Such as iou, dice, hd95, nsd, boundary_iou, pq, auroc, ece. May be repeated."
    ),
    *MEANS,
    BY,
]
OUTPUT = [
    repeated("--require", "'miou>=0.7'", "Exit with status 3 unless this holds. May be repeated."),
    option("--title", "TEXT", "What outputs and tables call the run."),
    JSON,
    option("--csv", "PATH", "Write one row per sample and class.", type=Path),
    option("--html", "PATH", "Write a report as one self-contained page.", type=Path),
    option("--save", "PATH", "Save the counts, for segscore report and segscore compare.", type=Path),
]
CITYSCAPES_JSON = option(
    "--cityscapes-json", "PATH", "Write the file of results that cityscapesScripts writes.", type=Path
)
RESAMPLING = [
    option(
        "--clusters",
        "REGEX",
        "Samples whose ids give the same match (or first group) are one patient, video or site. "
        "'^[^_]+' takes all before the first underscore.",
    ),
    option("--level", "P", "The confidence level. Default: 0.95.", default=0.95),
    option("--resamples", "N", "Draws for the test, and for any interval. Default: 1000.", default=1000),
    option("--seed", "N", "Seeds the draws. Default: 0.", default=0),
]
