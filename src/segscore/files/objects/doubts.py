"""Refusing masks of a foreground that were given as masks of ids, where all objects would be one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from segscore.files.decoding import errors
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.showing.class_maps import samples_in
from segscore.labels.scheme import SIDES
from segscore.storage.columns import joined
from segscore.storage.state import State
from segscore.support.errors import InputError, Remedy

# At most so many samples are read again. One object in fewer parts than this may be an occluded one.
_CONFIRMED, _MANY_PARTS = 8, 3


def refuse_foregrounds(options: FileOptions, pairs: Sequence[Pair], run: State) -> None:
    """Raise if no file of a side holds two ids, and one holds an object in many parts."""
    if options.object_ids is None or options.object_ids.source != "instances":
        return
    columns = joined(run.snapshot().blocks)
    for side, column in zip(options.object_ids.sides, ("true_objects", "pred_objects"), strict=False):
        objects = np.nan_to_num(columns[column][:, 1])
        if objects.max() > 1 or options.is_meant(side):
            continue
        for pair in (pairs[sample] for sample in np.flatnonzero(objects)[:_CONFIRMED]):
            if (parts := _parts_of_one_id(options, pair, SIDES.index(side))) >= _MANY_PARTS:
                cause = f"holds one id in {parts:,} separate parts, and no file of that side has two objects"
                remedy: dict[str, object] = {"components": True} | (
                    {"binary": True, "instances": None} if side == "truth" else {}
                )
                remedies = [
                    Remedy("if each part is an object", remedy),
                    Remedy("if they are one object", {f"{side}_ids": "index"}),
                ]
                raise errors.about(side, pair.path(side), InputError(cause, remedies))


def _parts_of_one_id(options: FileOptions, pair: Pair, side: int) -> int:
    """The connected components of one side, or 0 if it has several ids."""
    from scipy import ndimage

    for _, sample in samples_in(options, pair):
        inside = sample.maps[side] == 1
        if len(np.unique(sample.instances[:2][side][inside])) == 1:
            return int(ndimage.label(inside, np.ones((3,) * inside.ndim))[1])
    return 0
