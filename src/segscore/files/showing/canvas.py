"""A sample as the pictures of the HTML report need it: thinned, upright, and with its photograph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segscore.files.aligning.grids import Turn
from segscore.files.formats.image import StoredImage
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.showing.class_maps import class_maps
from segscore.files.showing.photographs import read_photograph
from segscore.measures.objects.fates import matchers
from segscore.support.rounding import ceil_div

if TYPE_CHECKING:
    from segscore.report.html.pictures import Canvas

# The most pixels along an axis of an image, and of a volume.
_LONGEST = {2: 1024, 3: 512}


class CanvasReader:
    """Reads the samples of a run again, by id. `photographs` has the path of each one's, if there is one."""

    def __init__(self, options: FileOptions, pairs: Sequence[Pair], photographs: Mapping[str, str]) -> None:
        self._options = options._replace(measures=matchers(options.measures))
        self._pairs, self._photographs = pairs, photographs
        self._folder = Path.cwd()

    def __call__(self, sample: object) -> Canvas | None:
        """None unless the sample is an image or a volume of this run."""
        from segscore.report.html.pictures import Canvas

        found = next((pair for pair in self._pairs if pair.key == sample), None)
        if found is None:
            return None
        truth, pred, *mask = (str(self._folder / path) for path in found.paths)
        pair = found._replace(truth=truth, pred=pred, mask=next(iter(mask), None))
        if (thinned := self._thinned(pair)) is None:
            return None
        maps, image, shape, steps = thinned
        photograph, remark = None, ""
        if self._photographs:
            try:
                path = str(self._folder / self._photographs[pair.key])
                photograph = read_photograph(self._options, pair, path, shape, steps)
            except KeyError:
                remark = "it has no photograph"
            except (ValueError, OSError) as error:
                remark = f"its photograph is not shown: {getattr(error, 'cause', error)}"
        long = [axis for axis, length in enumerate(shape) if length > 1 or len(shape) == 2]
        turn, sizes, names = _upright(image, shape, long)

        def shown(array: NDArray[Any]) -> NDArray[Any]:
            return turn.apply(array.squeeze(tuple(set(range(len(shape))) - set(long))))

        axes = [long[k] for k in turn.order]
        indices = [range(0, shape[a], steps[a])[:: -1 if k in turn.flips else 1] for k, a in enumerate(axes)]
        return Canvas(
            truth=shown(maps[0]),
            pred=shown(maps[1]),
            sizes=[sizes[axis] * steps[axis] for axis in axes],
            axes=[(names[axis], places) for axis, places in zip(axes, indices, strict=True)],
            photograph=None if photograph is None else shown(photograph),
            remark=remark,
            fates=shown(maps[2]) if len(maps) > 2 else None,
        )

    def _thinned(self, pair: Pair) -> tuple[list[NDArray[Any]], StoredImage, Sequence[int], list[int]] | None:
        """Every nth pixel of each map, the truth's first window, the sample's shape, and each axis's n."""
        maps: list[NDArray[Any]] = []
        for found in class_maps(self._options, pair):
            shape = found.window.shape
            axes = 2 if len(shape) == 2 else len(shape) - shape.count(1)
            if axes not in _LONGEST or not all(shape):
                return None
            steps = [ceil_div(length if axes == 3 else max(shape), _LONGEST[axes]) for length in shape]
            parts = [each for each in (found.truth, found.pred, found.fates) if each is not None]
            if not maps:
                size, image = list(map(ceil_div, shape, steps)), found.window.images[0]
                maps = [np.empty_like(side, shape=size) for side in parts]
            taken = tuple(
                slice(-start % step, None, step) for start, step in zip(found.start, steps, strict=True)
            )
            for whole, part in zip(maps, (each[taken] for each in parts), strict=True):
                firsts = map(ceil_div, found.start, steps)
                place = tuple(slice(first, first + n) for first, n in zip(firsts, part.shape, strict=True))
                whole[place] = part
        for codes in maps[:2]:
            np.minimum(codes, len(self._options.labels), out=codes)
        return maps, image, shape, steps


def _upright(
    image: StoredImage, shape: Sequence[int], long: list[int]
) -> tuple[Turn, list[float], list[str]]:
    """How to turn the `long` axes for showing, and for each axis the size of a pixel and a name.

    A medical volume is shown as radiologists see it: from the head down, from the front back, from its right.
    """
    sizes, names = [1.0] * len(shape), [f"axis {axis}" for axis in range(len(shape))]
    if image.axes != "xyz" or len(shape) != 3:
        return Turn(tuple(range(len(long)))), sizes, names
    columns = image.grid.affines[0][:3, :3] if image.grid else np.diag([*image.pixdim, 1, 1][:3])
    lengths = np.linalg.norm(columns, axis=0)
    sizes = lengths.tolist() if np.all((lengths > 0) & np.isfinite(lengths)) else sizes
    nearest = np.abs(columns).argmax(axis=0)  # For each axis: to the right, the front, or the head.
    order = sorted(range(len(long)), key=lambda k: -nearest[long[k]])
    flips = [k for k, source in enumerate(order) if columns[nearest[long[source]], long[source]] > 0]
    return Turn(tuple(order), tuple(flips)), sizes, list("xyz")
