"""`load`, which gives saved counts back in the accumulator that saved them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from segscore.calibration import Calibration
from segscore.confusion import ConfusionMatrix
from segscore.curves import Curves
from segscore.measures import MEASURES
from segscore.multilabel import MultiLabel
from segscore.storage.accumulator import Accumulator, holding
from segscore.storage.state import State
from segscore.support.atomic_write import StrPath

_BY_KIND: dict[str, type[Accumulator]] = {
    "matrix": ConfusionMatrix,
    "channels": MultiLabel,
    "curves": Curves,
    "calibration": Calibration,
}


def accumulator_of(state: State) -> Any:
    """A new accumulator, of the class that suits a state."""
    return holding(_BY_KIND[state.form.kind], state)


def load(path: StrPath) -> Any:
    """Read the counts that an accumulator's `save` or `--save` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or path
        The file. Loading it runs no code.

    Returns
    -------
    ConfusionMatrix, MultiLabel, Curves or Calibration
        What was saved, with its labels, measures and samples, as NumPy arrays. It can go on counting.

    Raises
    ------
    ValueError
        If the file is damaged, is no file of counts, or is from a later release.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ConfusionMatrix(["road", "car"]).save(f"{folder}/run.counts")
    ...     load(f"{folder}/run.counts").labels.names
    ('road', 'car')
    """
    from segscore.storage.save_and_load import read

    if Path(path).is_fifo():  # Opening it would wait for a writer.
        raise ValueError(f"{path} is a pipe; saved counts are read from a file")
    with Path(path).open("rb") as file:
        return accumulator_of(State.restore(read(file, path, MEASURES)))
