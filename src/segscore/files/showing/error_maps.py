"""Writing where each sample is wrong, as a mask of its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from segscore.files.formats.known_formats import FORMATS, READ_EXTENSIONS
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.showing.class_maps import ClassMaps, class_maps
from segscore.files.showing.ledger import Ledger
from segscore.files.showing.writers import NOT_SCORED, WRITERS, Part
from segscore.labels.scheme import background_of
from segscore.support.atomic_write import StrPath, drafting, real_path
from segscore.support.errors import abridge
from segscore.support.threads import run_on_pool, single_threaded

RIGHT, MISS, FALSE_POSITIVE, OTHER_CLASS = range(4)
# Only one file can appear whole or not at all, so a header is written together with its voxels.
_ATTACHED = {".mhd": ".mha", ".nhdr": ".nrrd"}


def check_folder(folder: StrPath, inputs: Sequence[StrPath | None], paths: Mapping[str, str]) -> None:
    """Make the folder, unless its maps would lie among the `inputs`, or overwrite anything but maps."""
    targets = [target for path in paths.values() for target in _possible_targets(folder, path)]
    real_targets = list(map(real_path, targets))
    for given in filter(None, inputs):
        root = real_path(Path(given))
        if any(target.is_relative_to(root) for target in real_targets):
            raise ValueError(f"the error maps would be written into the input {given}; choose another folder")
    if foreign := [str(target) for target in filter(Ledger(folder).is_foreign, targets)]:
        raise FileExistsError(
            "the error maps would overwrite files that are not maps of an earlier run: "
            f"{abridge(foreign, 3)}; choose another folder, or move those away"
        )
    Path(folder).mkdir(parents=True, exist_ok=True)


def _possible_targets(folder: StrPath, path: str) -> list[Path]:
    """Where a truth's map may go. A file with an unknown extension may hold an image or a volume."""
    target, is_known = Path(folder, _name(path)[0]), path.lower().endswith(READ_EXTENSIONS)
    return [target] if is_known else [target, target.with_suffix(".npz")]


def write_all(
    options: FileOptions, pairs: Sequence[Pair], folder: StrPath, paths: Mapping[str, str], threads: int
) -> None:
    """Write each map under the name that its truth has in `paths`. Each appears whole or not at all."""
    options, pending = options.without_measures(), iter(pairs)
    ledger = Ledger(folder)

    def work() -> None:
        try:
            for pair in pending:
                name, kind = _name(paths[pair.key])
                (target := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                with single_threaded():
                    _write(target, kind, pair.truth, _parts(options, pair), ledger)
        finally:
            for _ in pending:  # After an error or Ctrl-C, the other threads stop too.
                pass

    run_on_pool(work, min(threads, len(pairs)))


def _write(target: Path, kind: str, truth: str, parts: Iterator[Part], ledger: Ledger) -> None:
    """Write one map. An image cannot hold a volume or points, so that gives way to an archive."""
    if kind == "PNG":
        parts = itertools.chain([first := next(parts)], parts)
        if len(first.shape) != 2:
            target, kind = target.with_suffix(".npz"), ".npz"
    extension = next(end for end in FORMATS[kind].extensions if target.name.lower().endswith(end))
    if ledger.is_foreign(target):  # The count may have taken hours.
        raise FileExistsError(f"{target} is not the map of an earlier run, so no error map takes its place")
    with drafting(target, extension) as draft:
        WRITERS[kind](draft, truth, parts)
        ledger.add(draft, target)


def _name(path: str) -> tuple[str, str]:
    """The name of a truth's error map, and its format. A format that cannot hold one gives way to PNG."""
    kind = next((kind for kind, row in FORMATS.items() if path.lower().endswith(row.extensions)), None)
    if attached := _ATTACHED.get(Path(path).suffix.lower()):
        path = path.rpartition(".")[0] + attached
    return (path, kind) if kind in WRITERS else (f"{path.rpartition('.')[0] or path}.png", "PNG")


def _parts(options: FileOptions, pair: Pair) -> Iterator[Part]:
    no_class, background = len(options.labels), background_of(options.labels)
    for found in class_maps(options, pair):
        yield Part(found.window.shape, found.start, _verdicts(found, no_class, background))


def _verdicts(found: ClassMaps, no_class: int, background: int | None) -> NDArray[np.uint8]:
    """The code of each pixel. A class index of `no_class` or more is no class."""
    truth, pred = found.truth, found.pred
    wrong = truth != pred
    codes: NDArray[np.uint8] = wrong.view(np.uint8) * np.uint8(OTHER_CLASS)
    if background is not None:
        np.copyto(codes, FALSE_POSITIVE, where=wrong & (truth == background))
        np.copyto(codes, MISS, where=wrong & (pred == background))
    np.copyto(codes, MISS, where=pred >= no_class)
    np.copyto(codes, NOT_SCORED, where=truth >= no_class)
    return codes
