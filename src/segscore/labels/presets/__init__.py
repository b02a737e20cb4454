"""The label schemes of well-known datasets, one TOML file each."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Literal

from segscore.labels.dataset import Dataset, read_dataset
from segscore.labels.scheme import Labels

_FOLDER = Path(__file__).parent


def preset(
    name: str | os.PathLike[str],
    *,
    truth: Literal["raw", "index", "one-based"],
    pred: Literal["raw", "index", "one-based"] = "index",
) -> Labels:
    """The label scheme of a dataset, of your own TOML file, or of another tool's label list.

    Parameters
    ----------
    name : str or path
        A name that `segscore presets` lists, or a file: a TOML scheme, nnU-Net's dataset.json, a Hugging Face
        config, CVAT's labelmap.txt, or a CSV table. A file is given as a path, or with its extension.
    truth, pred : {"raw", "index", "one-based"}
        What each side holds: the dataset's published ids; the indices from 0, with 255 for void; or the
        indices plus one, with 0 and 255 for void.

    Returns
    -------
    Labels

    Raises
    ------
    ValueError
        If there is no such preset, or the file has a mistake.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> labels = preset("cityscapes", truth="raw")
    >>> labels.names[labels.truth_map[26]], labels.truth_map[0]
    ('car', None)
    """
    own = isinstance(name, os.PathLike) or "." in name or Path(name).name != name
    return (read_dataset(name) if own else built_in(str(name))).labels(truth, pred)


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def preset_file(name: str) -> Path:
    if name.lower() not in preset_names():
        raise ValueError(
            f"there is no preset {name!r}; choose from {', '.join(preset_names())}, "
            "or use a labels file of your own"
        )
    return _FOLDER / f"{name.lower()}.toml"


@cache
def built_in(name: str) -> Dataset:
    return read_dataset(preset_file(name), name.lower())


def dataset_of(labels: Labels) -> Dataset | None:
    """The built-in dataset that a scheme was made from, if any."""
    return built_in(labels.preset) if labels.preset and labels.preset in preset_names() else None
