"""`evaluate`. It loads the readers only when it is called, which keeps `import segscore` quick."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from segscore.confusion import ConfusionMatrix
from segscore.labels.scheme import ClassRefs, Labels
from segscore.scoring.hints import warn_of_void_as_a_class
from segscore.storage.columns import Measure
from segscore.support.atomic_write import StrPath


def evaluate(
    *,
    truth: StrPath,
    pred: StrPath,
    classes: int | Iterable[str] | Labels | None = None,
    preset: str | None = None,
    labels: StrPath | Labels | None = None,
    binary: bool = False,
    instances: bool = False,
    multilabel: bool = False,
    ignore: ClassRefs | None = (),
    mean_over: ClassRefs | None = None,
    truth_ids: Literal["raw", "index", "one-based"] | None = None,
    pred_ids: Literal["raw", "index", "one-based"] | None = None,
    truth_palette: Literal["index", "shown"] | None = None,
    pred_palette: Literal["index", "shown"] | None = None,
    mask_palette: Literal["index", "shown"] | None = None,
    unknown_colors: Literal["error", "void"] = "error",
    nodata: float | Literal["none"] | None = None,
    threshold: float | None = None,
    truth_threshold: float | None = None,
    resize: Literal["nearest", "nearest-exact"] | None = None,
    truth_layer: str | int | None = None,
    pred_layer: str | int | None = None,
    mask_layer: str | int | None = None,
    truth_axis: int | None = None,
    pred_axis: int | None = None,
    align: Literal["check", "index", "truth"] = "check",
    uncovered: Literal["miss", "drop"] | None = None,
    nifti_axes: Literal["xyz", "zyx", "zxy", "yxz"] | None = None,
    mask: StrPath | None = None,
    truth_suffix: str | None = None,
    pred_suffix: str | None = None,
    mask_suffix: str | None = None,
    truth_pattern: str | None = None,
    pred_pattern: str | None = None,
    mask_pattern: str | None = None,
    missing: Literal["error", "skip", "empty"] = "error",
    list: StrPath | Iterable[str] | None = None,
    scores: str | Iterable[str] = (),
    measures: Measure | Iterable[Measure] = (),
    spacing: Sequence[float] | None = None,
    tolerance: float | Sequence[float] | Mapping[str | int, float] | None = None,
    surface: Literal["deepmind", "monai", "medpy"] | None = None,
    penalty: float | Literal["diagonal"] | None = None,
    band: float | None = None,
    components: bool = False,
    iou: float | Sequence[float] | None = None,
    min_size: int | None = None,
    dilation: int | None = None,
    min_volume: float | None = None,
    title: str | None = None,
    images: StrPath | None = None,
    errors: StrPath | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Count two folders of masks, paired by name, or two files. Each pair is a sample.

    One of `classes`, `preset`, `labels` and `binary` says what the classes are, unless the files have a
    mask for each. Each keyword but `measures` is the option of `segscore eval` with the same name.

    Parameters
    ----------
    truth, pred : str or path
        Two folders, which are searched with their subfolders, or two files. With `align="truth"`, one
        prediction may serve a folder of truth. Two COCO panoptic JSON files need no classes.
    classes : int, list of str, Labels or "auto", optional
        The number of classes, their names in order, a label scheme, or "auto" for each value that is found.
    preset : str, optional
        The name of a dataset, such as "cityscapes", whose ids, colours and file names are known.
    labels : str, path or Labels, optional
        A TOML scheme, another tool's label list such as nnU-Net's dataset.json, or a `Labels`.
    binary : bool
        Two classes, where each side holds 0 and one positive value.
    instances : bool
        The files hold an id for each object, and 0 for the background. It applies `Objects`. With
        `components`, only the truth does.
    multilabel : bool
        Each file has a channel for each class, and those may overlap: bands, colours, or an axis.
    ignore : int, str or a list of them, optional
        Pixels whose truth has one of these values, or is of one of these classes or groups, are dropped.
    mean_over : list of str or int, optional
        The classes that enter the means by default, and that measures cover.
    truth_ids, pred_ids : {"raw", "index", "one-based"}, optional
        Whether a side holds a dataset's own ids, the indices from 0, or the indices from 1.
    truth_palette, pred_palette, mask_palette : {"index", "shown"}, optional
        Whether a file with a palette means its indices or their colours. By default the palette decides.
    unknown_colors : {"error", "void"}
        What a colour is that no class has.
    nodata : float or "none", optional
        The value that marks pixels with no data, in place of the files' own tags.
    threshold, truth_threshold : float, optional
        For two classes or channels: values of the prediction, or of the truth, above this are positive.
    resize : {"nearest", "nearest-exact"}, optional
        Scales each prediction to its truth.
    truth_layer, pred_layer, mask_layer : str or int, optional
        The array, band, colour channel or volume to read, by its name or by its number from 1. A `mask_layer`
        without `mask` is one of the truth's own file. "none" turns a scheme's layer off.
    truth_axis, pred_axis : int, optional
        The axis, as NumPy counts, along which files hold their channels, if their shapes leave a choice. For
        a matrix, `pred_axis` says that predictions hold a score per class, whose argmax is scored.
    align : {"check", "index", "truth"}
        For files whose headers give different grids: refuse them, compare them pixel by pixel, or bring them
        to the truth's grid by nearest cell centres.
    uncovered : {"miss", "drop"}, optional
        With `align="truth"`, what becomes of truth where the prediction has no data or does not reach. By
        default it is a miss, and a sample that is not covered at all is an error.
    nifti_axes : {"xyz", "zyx", "zxy", "yxz"}, optional
        The order in which another format holds the axes of a NIfTI, NRRD or MetaImage volume.
    mask : str or path, optional
        A folder or a file. Pixels where it is zero are dropped.
    truth_suffix, pred_suffix, mask_suffix : str, optional
        Takes only the files whose names end in this, and pairs them without it.
    truth_pattern, pred_pattern, mask_pattern : str, optional
        Takes only the files whose paths end like this, as in "{id}/seg.nii.gz", and pairs them by the id.
        With "{class}", the truth or the prediction has a file for each class, and those may overlap.
    missing : {"error", "skip", "empty"}
        For a truth that has no prediction: refuse the run, leave the sample out, or count it as all missed.
    list : str, path or list of str, optional
        The names of the samples to score, or a file with one per line.
    scores : str or list of str, optional
        Names of scores, such as "hd95". The measures that they need are applied. Those of `Curves`, such as
        "auroc", take the prediction as soft and use no `threshold`, and so does "ece". One call counts for
        one of these three kinds.
    measures : list, optional
        Objects of `segscore.measures`, as for `ConfusionMatrix`.
    spacing : list of float, optional
        For measures: a pixel's size in millimetres along each axis of the truth, in place of the headers'.
    tolerance, surface, penalty : optional
        The `tolerance`, `convention` and `penalty` of `Surface`. Any of them applies that measure. The
        last two are also those of `Lesions`, where an option or a score applies it.
    band : float, optional
        The `ratio` of `Boundary`, which it applies.
    components, iou, min_size : optional
        The settings of `Objects`, which the first two apply. `min_size` is also that of `Panoptic`.
    dilation, min_volume : optional
        The settings of `Lesions`, which they apply.
    title : str, optional
        What outputs call the run.
    images : str or path, optional
        A folder of the photographs or scans, which `ConfusionMatrix.report` shows under its pictures.
    errors : str or path, optional
        A folder in which to write each sample's error map, in the format and on the grid of its truth.
    threads : int, optional
        How many cores to use. By default, all.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then read and count the files.

    Returns
    -------
    ConfusionMatrix, MultiLabel, Curves or Calibration
        A matrix has one sample per pair, whose id is the name that paired it. So has a `MultiLabel`, which
        `multilabel` or "{class}" gives. The other two are given for their `scores`, and pool all pixels.

    Raises
    ------
    InputError
        If the files do not pair up, do not line up, or hold a value that is no class. It names the remedies.
    ValueError
        If the options contradict each other, or a file is damaged.
    OSError
        If a file cannot be read.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/a_gt.npy", [0, 1, 1, 255])
    ...     np.save(f"{folder}/a.npy", [0, 1, 0, 0])
    ...     cm = evaluate(truth=folder, pred=folder, truth_suffix="_gt", classes=2, ignore=255)
    >>> cm.matrix.tolist()
    [[1, 0], [1, 1]]
    """
    keywords = dict(locals())
    from segscore.files.pipeline import Pipeline

    counts = Pipeline(keywords).count()
    if isinstance(counts, ConfusionMatrix):
        warn_of_void_as_a_class(counts.labels, counts.matrix)
    return counts
