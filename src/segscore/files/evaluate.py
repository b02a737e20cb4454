"""`evaluate`. It loads the readers only when it is called, which keeps `import segscore` quick."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from segscore.confusion import ConfusionMatrix
from segscore.labels.scheme import Labels
from segscore.support.atomic_write import StrPath


def evaluate(
    *,
    truth: StrPath,
    pred: StrPath,
    classes: int | Iterable[str] | Labels | None = None,
    preset: str | None = None,
    labels: StrPath | Labels | None = None,
    binary: bool = False,
    ignore: int | Iterable[int] | None = (),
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
    align: Literal["check", "index"] = "check",
    nifti_axes: Literal["xyz", "zyx", "zxy", "yxz"] | None = None,
    mask: StrPath | None = None,
    truth_suffix: str | None = None,
    pred_suffix: str | None = None,
    mask_suffix: str | None = None,
    list: StrPath | Iterable[str] | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
) -> ConfusionMatrix:
    """Count two folders of masks, paired by name, or two files. Each pair is a sample.

    One of `classes`, `preset`, `labels` and `binary` says what the classes are. Each keyword is the option
    of `segscore eval` with the same name; `list` also takes the names themselves.

    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/a_gt.npy", [0, 1, 1, 255])
    ...     np.save(f"{folder}/a.npy", [0, 1, 0, 0])
    ...     cm = evaluate(truth=folder, pred=folder, truth_suffix="_gt", classes=2, ignore=255)
    >>> cm.matrix.tolist()
    [[1, 0], [1, 1]]
    """
    from segscore.files.options import check_options
    from segscore.files.pairing.pairs import find_pairs
    from segscore.files.running.run import count_pairs

    options = check_options(
        classes=classes,
        preset=preset,
        labels=labels,
        binary=binary,
        ignore=ignore,
        truth_ids=truth_ids,
        pred_ids=pred_ids,
        truth_palette=truth_palette,
        pred_palette=pred_palette,
        mask_palette=mask_palette,
        unknown_colors=unknown_colors,
        nodata=nodata,
        threshold=threshold,
        truth_threshold=truth_threshold,
        resize=resize,
        align=align,
        nifti_axes=nifti_axes,
    )
    pairing = find_pairs(options, (truth, pred, mask), (truth_suffix, pred_suffix, mask_suffix), list)
    return count_pairs(options, pairing, threads, scheduler)
