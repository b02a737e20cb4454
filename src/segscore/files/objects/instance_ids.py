"""Cityscapes' instanceIds, in which an object is 1000 times its class plus a number.

They lie in a file beside the labels, or a prediction holds them in place of its labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segscore.files.aligning.windows import Task, WindowReader
from segscore.files.decoding.values import Decoded, SideDecoder
from segscore.files.formats.image import Buffer, StoredImage
from segscore.files.formats.readers import guarded, open_file
from segscore.files.formats.tiff.rasters import Session
from segscore.files.objects.choices import ObjectIds
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.labels.dataset import INDEX_VOID
from segscore.measures.objects.datasets import BENCHMARKS, PER_CLASS, cityscapes_classes, cityscapes_numbers
from segscore.measures.objects.tally import Tally, from_bits
from segscore.measures.stretches import ends_of_runs, painted_runs
from segscore.support.errors import InputError, Remedy

_THINGS = BENCHMARKS["cityscapes"].things
# The stuff whose objects nobody tells apart. Some do so for poles, lights and signs.
_SHAPELESS = "sidewalk", "building", "wall", "fence", "vegetation", "terrain", "sky"
_LAST_RAW_ID = 33
# So many predictions are read ahead, to learn how all of them number their stuff.
_READ_AHEAD = 8


class IdsOfFile(NamedTuple):
    """What pairing has learnt of one side of a sample."""

    beside: str | None  # The name of the file beside the labels, if there is one.
    numbers_stuff: bool = False  # What `numbers_its_stuff` says of the run.


def decode(
    side: SideDecoder, image: StoredImage, path: str, known: IdsOfFile, how: ObjectIds, buffer: Buffer
) -> Decoded:
    """The classes, with the ids if the side needs any. The text of an error follows the name of the file."""
    needs_ids = side.name in how.sides
    if needs_ids and known.beside:
        decoded, ids = side.decode(image), _read(str(Path(path).with_name(known.beside)), image, buffer)
        _require_fit(side, decoded, ids, known.beside)
        return decoded._replace(ids=ids)
    if side.name == "pred" and _may_hold_ids(image):
        ids = image.values
        if known.numbers_stuff or ids.max(initial=0) >= PER_CLASS:
            classes = _classes(ids, how.pred_has_indices, known.numbers_stuff)
            return side.decode(image._replace(values=classes))._replace(ids=ids)
    decoded = side.decode(image)
    if needs_ids and "instance" not in Path(path).name:
        things = side.labels.indices(_THINGS)
        values = [
            value for value, index in side.classes(decoded.kind, decoded.void).items() if index in things
        ]
        if np.isin(decoded.values, values).any():
            raise no_ids(
                f"store each as {PER_CLASS} times its class plus a number, as instanceIds do",
                ["iou", "iiou"],
                Remedy("to match connected components instead", {"components": True, "scores": "object_f1"}),
            )
    return decoded._replace(ids=decoded.values)


def no_ids(how_to_store: str, other_scores: str | list[str], *more: Remedy) -> InputError:
    """The error for a file of a benchmark that holds classes alone."""
    others = Remedy("for the scores that do without them", {"scores": other_scores})
    return InputError("has no ids for its objects", [Remedy(how_to_store), others, *more])


def numbers_its_stuff(options: FileOptions, predicted: Sequence[Pair]) -> bool:
    """Whether predictions of indices store even their stuff as 1000 times its class plus a number.

    Their road is then a number alone, which in instanceTrainIds would be another class. A file of only road
    and things does not show which it is, so some files from all over the run are read.
    """
    if options.labels.pred_ids != "index":
        return False
    with WindowReader(options) as reader, suppress(ValueError, OSError):  # Counting names any fault.
        for pair in predicted[:: len(predicted) // _READ_AHEAD + 1]:
            for window in reader.read(Task(0, pair)):
                if not _may_hold_ids(image := window.images[1]):
                    return False
                if _has_numbered_stuff(image.values.ravel()[ends_of_runs(image.values)]):
                    return True
    return False


def _may_hold_ids(image: StoredImage) -> bool:
    return not (image.colors or image.palette) and image.values.itemsize > 1 and image.values.size > 0


def _has_numbered_stuff(ids: NDArray[Any]) -> bool:
    indices = [cityscapes_numbers()[name][1] for name in _SHAPELESS]
    return bool(np.isin(cityscapes_classes(ids[ids >= PER_CLASS]), indices).any())


def _classes(ids: NDArray[Any], are_indices: bool, numbers_stuff: bool) -> NDArray[Any]:
    """A value that is of no class stays as it is, to be ignored, or to be named by an error."""
    ends = ends_of_runs(ids)
    held = ids.ravel()[ends]
    with np.errstate(invalid="ignore"):
        classes = cityscapes_classes(held)
        classes = np.where((classes <= _LAST_RAW_ID) | (classes == INDEX_VOID), classes, held)
        if are_indices and (numbers_stuff or _has_numbered_stuff(held)):
            classes[(held > 0) & (held < PER_CLASS) & (held != INDEX_VOID)] = 0
    return painted_runs(classes, ends).reshape(ids.shape)


def _read(path: str, labels: StoredImage, buffer: Buffer) -> NDArray[Any]:
    """The ids in a file beside some labels."""
    with Session() as session:
        found = guarded("ids", path, open_file, path, buffer, session)
    name = Path(path).name
    if not isinstance(found, StoredImage) or found.colors or found.palette:
        raise ValueError(f"has its ids in {name}, which is no image of plain numbers")
    if found.shape != labels.shape:
        raise ValueError(f"has the shape {labels.shape}, but its ids in {name} have {found.shape}")
    return found.values


def _require_fit(side: SideDecoder, labels: Decoded, ids: NDArray[Any], name: str) -> None:
    """Raise unless each id is of the class of its label. A prediction may number its stuff as it likes."""
    pairs, both = Tally(), (labels.values.ravel(), ids.ravel())
    pairs.add_pixels(both, ids.size)
    values, held = (
        from_bits(bits, each.dtype).tolist() for bits, each in zip(pairs.rows.T, both, strict=False)
    )
    class_of, numbers = side.classes(labels.kind, labels.void), cityscapes_numbers()
    for value, number in zip(values, held, strict=True):
        label = None if (index := class_of.get(value)) is None else side.labels.names[index]
        if label in _THINGS and ids.itemsize == 1:
            raise ValueError(
                f"has its ids in {name}, whose 8 bits cannot hold {PER_CLASS} times a class plus a number; "
                "keep the 16 bits of the original"
            )
        is_checked = label in (numbers if side.name == "truth" else _THINGS)
        if label and is_checked and (number // PER_CLASS or number) not in numbers[label]:
            raise ValueError(
                f"has {label!r} where its ids in {name} have {number}; the files do not belong together"
            )
