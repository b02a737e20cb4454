"""The one way from files to counts, which `evaluate` and `segscore eval` both take.

| step                                        | where       |
|---------------------------------------------|-------------|
| check the options                           | `options`   |
| find the files of each sample               | `pairing/`  |
| read them                                   | `formats/`  |
| lay them over each other                    | `aligning/` |
| turn their values into labels               | `decoding/` |
| read the ids of their objects               | `objects/`  |
| or take one class at a time                 | `channels/` |
| count them on many cores, and merge the sum | `running/`  |
| read some again, for pictures or error maps | `showing/`  |
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from segscore.backends.form import MATRIX, Form
from segscore.confusion import ConfusionMatrix
from segscore.files.channels.kinds import kind_of
from segscore.files.channels.plan import ChannelRun, plan_run
from segscore.files.objects.coco import read_set
from segscore.files.objects.pairs import find_samples
from segscore.files.options import ChooseMeans, check_options, is_auto
from segscore.files.pairing.pairs import Pairing
from segscore.files.showing.photographs import find_photographs
from segscore.labels.scheme import NOUNS, SIDES, Labels
from segscore.loading import accumulator_of
from segscore.storage.accumulator import Accumulator, holding
from segscore.storage.origin import Origin
from segscore.support.atomic_write import StrPath, replacing
from segscore.support.threads import get_num_threads

# The keywords that a run does not keep as options: it holds them in another way, or they change no count.
_NOT_KEPT = "truth", "pred", "title", "measures", "scores", "images", "errors", "threads", "scheduler"


class Pipeline:
    """One run over files, from all the keywords of `evaluate`.

    Each step waits until it is needed, so the command can refuse a mistake before Numba is loaded.
    """

    def __init__(self, keywords: Mapping[str, Any], choose_means: ChooseMeans | None = None) -> None:
        # Several steps read each keyword, and the first would use an iterator up.
        keywords = {key: list(each) if isinstance(each, Iterator) else each for key, each in keywords.items()}
        self._keywords, self._panoptic = keywords, read_set(keywords)
        self._run: ChannelRun | None = None
        if (kind := kind_of(keywords)) != "matrix":
            if self._panoptic:
                raise ValueError("a panoptic JSON has one class per pixel, and no scores")
            self._run = plan_run(kind, keywords, choose_means)
            self.options = self._run.options
            return
        if is_auto(keywords["classes"]):
            from segscore.files.inspecting import auto
            from segscore.files.inspecting.reading import census

            self.options = auto.reading_options(keywords)
            found = census.take_census(self.options, self.pairing.pairs, keywords["threads"])
            keywords = {**keywords, "classes": auto.found_classes(self.options, found)}
        self.options = check_options(choose_means, self._panoptic, **keywords)

    @property
    def labels(self) -> Labels:
        """The classes of the result."""
        return (self.options.channels or self.options).labels

    @property
    def form(self) -> Form:
        """The form of its table."""
        return self.options.channels.form if self.options.channels else MATRIX

    @cached_property
    def pairing(self) -> Pairing:
        """The files of each sample. Of a file for each class, it has one."""
        return self._run.samples if self._run else find_samples(self.options, self._keywords, self._panoptic)

    @property
    def counted(self) -> Pairing:
        """The pairs that are counted: the samples, or each of their channels."""
        return self._run.channels if self._run else self.pairing

    @cached_property
    def paths(self) -> dict[str, str]:
        """By sample id, the path of its truth below the truth's folder."""
        root = os.fspath(self._keywords["truth"])
        if self._panoptic:
            root = str(Path(root).with_suffix(""))
        below = {
            pair.key: pair.truth[len(root) :].replace(os.sep, "/").lstrip("/") for pair in self.pairing.pairs
        }
        return {key: path or Path(root).name for key, path in below.items()}  # The root may be the one file.

    def count(self) -> Accumulator:
        """Count all samples, and write their error maps if those are asked for."""
        given, pairs, paths = self._keywords, self.pairing.pairs, self.paths
        photographs = {} if given["images"] is None else find_photographs(given["images"], pairs, paths)
        from segscore.files.objects.doubts import refuse_misread_objects
        from segscore.files.running.run import count_pairs
        from segscore.files.showing import error_maps
        from segscore.files.showing.canvas import CanvasReader

        if given["errors"] is not None:
            error_maps.check_folder(given["errors"], [given[name] for name in (*NOUNS, "images")], paths)
        state = count_pairs(self.options, self.counted, given["threads"], given["scheduler"])
        refuse_misread_objects(self.options, pairs, state)
        source = {side: os.fspath(given[side]) for side in SIDES} | {"options": _kept(given)}
        source |= next(iter(state.provenance.origin.sources), {})  # What the files showed of themselves.
        readers = () if self._run else (CanvasReader(self.options, pairs, photographs),)
        has_volumes = state.provenance.origin.has_volumes
        origin = Origin(given["title"] and str(given["title"]), (source,), paths, has_volumes, readers)
        origin = origin.pooled() if state.form.bins else origin
        state.provenance = state.provenance._replace(origin=origin)
        if state.labels.preset and state.labels.absent == "one":  # A benchmark's rule for each case.
            state.provenance = state.provenance._replace(sample_absent="one")
        if given["errors"] is not None:
            error_maps.write_all(
                self.options, pairs, given["errors"], paths, given["threads"] or get_num_threads()
            )
        counts: Accumulator = accumulator_of(state)
        return counts

    def write_cityscapes_json(self, counts: ConfusionMatrix, path: StrPath) -> None:
        """Write the official script's file. Its matrix tells void ids apart, so the labels are read again."""
        from segscore.files.objects import cityscapes
        from segscore.files.running.run import count_pairs

        given, options = self._keywords, cityscapes.with_raw_classes(self.options)
        state = count_pairs(options, self.pairing, given["threads"], given["scheduler"])
        with replacing(path) as file:
            file.write(cityscapes.results(counts, holding(ConfusionMatrix, state)))


def _kept(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from their defaults, as plain data."""
    from segscore.files.evaluate import evaluate

    defaults = evaluate.__kwdefaults__ or {}
    given = {name: _plain(keywords[name]) for name in defaults if name not in _NOT_KEPT}
    return {name: value for name, value in given.items() if value not in (None, [], _plain(defaults[name]))}


def _plain(value: Any) -> Any:
    """A keyword's value for JSON. A `Labels` is saved with the counts anyway."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value if isinstance(value, str | int | float) else None
