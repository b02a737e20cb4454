"""One pass over all the files of a run, which notes what they hold before anyone knows the classes.

Files are read and lined up as `eval` does it, and on the same workers. Of some windows a few pixels are kept,
with every value and every kind of file among them. Scoring those shows how the whole run would go.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from segscore.backends.errors.readings import surveyed_pixels
from segscore.backends.inputs import one_hot
from segscore.files.aligning.windows import AlignedWindow, Files, Task, WindowReader, plan_tasks
from segscore.files.decoding import errors
from segscore.files.decoding.palettes import PaletteRule
from segscore.files.formats.image import StoredImage, grey_ramp
from segscore.files.inspecting.reading.headers import Headers
from segscore.files.inspecting.reading.quick_count import ANY_BYTE, QuickCounter
from segscore.files.inspecting.reading.tally import Places, Tally, looks_like_a_photograph, tally
from segscore.files.options import FileOptions
from segscore.files.pairing.pairs import Pair
from segscore.files.running.local import count_locally
from segscore.files.running.progress import progress_bar
from segscore.files.running.survey import scaled_places
from segscore.labels.scheme import NOUNS, SIDES
from segscore.support.threads import get_num_threads, single_threaded

# A side with more values than this holds no classes, and further ones are not noted.
_MOST_VALUES = 4096
# So many windows from all over the run are kept, and a worker keeps so many more for their kind of file.
_SPREAD, _MOST_KINDS = 24, 32
_RANDOM_PIXELS = 8192
# A worker makes the excerpts of its first few small windows last (bench/test_inspect.py).
_MOST_WAITING, _WAITING_PIXELS = 8, 1 << 18
# A worker looks for small objects in so many pixels of the truth (the volumes of bench/test_inspect.py).
_SEARCHED_PIXELS = 1 << 27


@dataclass
class SideCensus:
    """What the files of one side hold."""

    headers: Headers = field(default_factory=Headers)
    # Pixels by value: a number, or a colour as (R, G, B). A grey that was saved as RGB is a number.
    values: Counter[Any] = field(default_factory=Counter)
    # Pixels that have no data: by their file's tag, or under "nan", or under None for a mask band.
    gaps: Counter[Any] = field(default_factory=Counter)
    is_complete: bool = True  # Whether `values` has them all.
    # Of "lossy", "colors", "palette greys", "photograph" and "one-hot", those that some file is or has.
    traits: set[str] = field(default_factory=set)

    @property
    def numbers(self) -> list[Any]:
        """The values that are no colours, in order."""
        return sorted(value for value in self.values if not isinstance(value, tuple))

    @property
    def colors(self) -> Counter[Any]:
        """Pixels by colour, greys included, if any file is coloured."""
        if len(self.numbers) == len(self.values):
            return Counter()
        return Counter({v if isinstance(v, tuple) else (v,) * 3: n for v, n in self.values.items()})

    @property
    def tags(self) -> set[Any]:
        """The no-data values that files are tagged with, and hold."""
        return self.gaps.keys() - {None, "nan"}

    def add(self, other: SideCensus) -> None:
        self.headers.add(other.headers)
        self.values.update(other.values)
        self.gaps.update(other.gaps)
        self.is_complete &= other.is_complete
        self.traits |= other.traits


class Excerpt(NamedTuple):
    """Some pixels of one window, as a row, with all that its files say about them."""

    pair: Pair
    window: AlignedWindow


class Census(NamedTuple):
    """What a run's files hold. The prediction's side is empty if there is none."""

    sides: dict[str, SideCensus]
    excerpts: list[Excerpt]
    covered: set[str]  # The ids of the samples whose prediction has data somewhere.


def take_census(options: FileOptions, pairs: Sequence[Pair], threads: int | None) -> Census:
    """Read all pairs. Raises as `eval` would if one is damaged or does not line up."""
    if threads is not None and threads < 1:
        threads = 1  # The run itself refuses it.
    options = options.without_measures()
    tasks = plan_tasks(pairs, options)
    predicted = [task for task in tasks if not task.pair.is_missing] or tasks
    spread = frozenset(map(_name, predicted[:: len(predicted) // _SPREAD + 1]))
    with progress_bar("reading") as progress:
        # Each side is counted apart, which takes twice the Python that a pair does.
        parts = count_locally(
            options, tasks, threads or get_num_threads(), progress, partial(_read, spread), gil_factor=2
        )
    total = Census({side: SideCensus() for side in SIDES}, [], set())
    with _NotingReader(options, total) as reader:  # The task of a window does not read the headers.
        for pair in dict.fromkeys(task.pair for task in tasks if task.part):
            reader.open(pair)
    for part in parts:
        total.excerpts.extend(part.excerpts)
        total.covered.update(part.covered)
        for side in SIDES:
            total.sides[side].add(part.sides[side])
    total.excerpts.sort(key=lambda each: each.pair.key)
    return total


def _name(task: Task) -> tuple[Any, ...]:
    """What tells a task from the others."""
    return task.sample, task.place


class _NotingReader(WindowReader):
    """Notes the headers of each pair as they are stored, before the files are lined up."""

    def __init__(self, options: FileOptions, census: Census) -> None:
        super().__init__(options)
        self._census = census

    def open(self, pair: Pair) -> Files:
        files = super().open(pair)
        if not self._options.resamples:
            self._note(pair, files)
        return files

    def _aligned(self, pair: Pair, files: Files) -> Files:
        self._note(pair, files)
        return super()._aligned(pair, files)

    def _note(self, pair: Pair, files: Files) -> None:
        for side, file in zip(_sides_of(pair), files, strict=False):
            self._census.sides[side].headers.note_file(pair.path(side), file)


def _sides_of(pair: Pair) -> Sequence[str]:
    return SIDES[:1] if pair.is_missing else SIDES


def _read(spread: Collection[Any], options: FileOptions, portions: Iterable[Iterable[Task]]) -> Census:
    """The census of some tasks, on this thread alone. Those that are named in `spread` give excerpts."""
    census = Census({side: SideCensus() for side in SIDES}, [], set())
    counters = {side: _SideCounter(side, options, census.sides[side]) for side in SIDES}
    searched = 0
    # The first tasks are timed to choose the workers, and an excerpt takes longer than a small file does.
    waiting: list[tuple[Pair, AlignedWindow]] = []
    with single_threaded(), _NotingReader(options, census) as reader:
        for task in itertools.chain.from_iterable(portions):
            is_spread = _name(task) in spread
            for number, window in enumerate(reader.read(task)):
                images = dict(zip(_sides_of(task.pair), window.images, strict=False))
                new = {side for side, image in images.items() if counters[side].count(task.pair, image)}
                if "pred" in images and counters["pred"].had_data:
                    census.covered.add(task.pair.key)
                # Of a stack, pages 0, 1, 2, 4, 8 and so on.
                if not (new or (is_spread and number.bit_count() < 2)):
                    continue
                if len(waiting) < _MOST_WAITING and images["truth"].values.size <= _WAITING_PIXELS:
                    waiting.append((task.pair, window._replace(images=list(map(_copied, window.images)))))
                else:
                    looked_at = new | ({"truth"} if searched < _SEARCHED_PIXELS else set())
                    searched += images["truth"].values.size
                    tallies = {side: counters[side].last_tally(images[side]) for side in sorted(looked_at)}
                    census.excerpts.append(Excerpt(task.pair, _excerpt(window, tallies)))
    census.excerpts.extend(excerpt_of(*each) for each in waiting)
    return census


def _copied(image: StoredImage) -> StoredImage:
    """The image apart from the reader's buffers."""
    return image._replace(
        values=image.values.copy(), valid=None if image.valid is None else image.valid.copy()
    )


class _SideCounter:
    """Adds the images of one side to its census, on one thread."""

    def __init__(self, side: str, options: FileOptions, census: SideCensus) -> None:
        self._side, self._census = side, census
        self._palettes = PaletteRule(side, options._replace(labels=ANY_BYTE, dataset=None, source="classes"))
        self._quick = QuickCounter()
        self._kinds: set[tuple[Any, ...]] = set()
        self._tally: Tally | None = None
        self.had_data = False  # In the image that was counted last.

    def count(self, pair: Pair, stored: StoredImage) -> bool:
        """Add an image, and say whether it has a value, or is of a kind, that was not met before."""
        census, self._tally, self.had_data = self._census, None, False
        try:
            # Black and white stay 0 and 1, since among any bytes, white could as well be 255.
            image = self._palettes(stored) if stored.palette.rstrip(b"\0") != grey_ramp(1) else stored
        except ValueError as error:
            raise errors.about(self._side, pair.path(self._side), error) from None
        self._palettes.places.clear()  # Whether colours keep their indices matters only under some labels.
        kind = stored.values.dtype, stored.colors, stored.palette, str(stored.nodata), stored.lossy
        is_new = kind not in self._kinds and len(self._kinds) < _MOST_KINDS
        if is_new:
            self._kinds.add(kind)
            self._note_kind(stored, image)
        if (pixels := self._quick.count(image)) is None:
            found = tally(image)
            self._quick.learn(found.pixels if image.colors else ())
            self._tally = found if image is stored else None
            pixels, census.is_complete = found.pixels, census.is_complete and found.is_complete
        known = len(census.values) + len(census.gaps)
        for value, count in pixels.items():
            if image.colors and value and value[0] == value[1] == value[2]:
                value = value[0]
            if value in (None, "nan") or value == image.nodata:
                census.gaps[value] += count
                continue
            self.had_data = True
            if value in census.values or len(census.values) < _MOST_VALUES:
                census.values[value] += count
            else:
                census.is_complete = False
        return is_new or (census.is_complete and len(census.values) + len(census.gaps) > known)

    def last_tally(self, stored: StoredImage) -> Tally:
        """That of the image that was counted last."""
        return self._tally or tally(stored)

    def _note_kind(self, stored: StoredImage, image: StoredImage) -> None:
        self._census.headers.note_pixels(stored)
        long_axes = [axis for axis, length in enumerate(image.shape) if length > 1]
        # Labels of two classes are the same along some axis, or hold several ones there.
        axes = long_axes if len(long_axes) > 2 and image.values.size >= one_hot.FEWEST_ELEMENTS else []
        is_one_hot = not image.colors and one_hot.confirmed_axis(image.values, image.values, axes) is not None
        traits = {
            "lossy": image.lossy,
            "colors": image.colors,
            "palette greys": image.from_palette,
            "photograph": looks_like_a_photograph(image),
            "one-hot": is_one_hot,
        }
        self._census.traits |= {name for name, holds in traits.items() if holds}


def excerpt_of(pair: Pair, window: AlignedWindow) -> Excerpt:
    """The excerpt of a window whose values are still to be found."""
    tallies = {side: tally(image) for side, image in zip(_sides_of(pair), window.images, strict=False)}
    return Excerpt(pair, _excerpt(window, tallies))


def _excerpt(window: AlignedWindow, tallies: Mapping[str, Tally]) -> AlignedWindow:
    """Pixels from all over a window, and as far as there are tallies, of each value and of small objects."""
    shapes = dict(zip(NOUNS, (image.shape or (1,) for image in window.images), strict=False))
    shape = shapes["truth"]
    spread = surveyed_pixels(math.prod(shape))
    parts = [np.unravel_index(spread[:: len(spread) // (_RANDOM_PIXELS + 1) + 1], shape)]
    parts += [scaled_places(each.each_value, shapes[side], shape) for side, each in tallies.items()]
    # The runs of a prediction are mostly its errors.
    parts += [tallies["truth"].runs] if "truth" in tallies else []
    places = tuple(map(np.concatenate, zip(*parts, strict=True)))
    images = [
        _at(image, scaled_places(places, shape, own))
        for image, own in zip(window.images, shapes.values(), strict=True)
    ]
    return AlignedWindow(images, images[0].shape)


def _at(image: StoredImage, places: Places) -> StoredImage:
    """Some pixels of an image, as one row."""
    valid = None if image.valid is None else np.atleast_1d(image.valid)[places][None]
    return image._replace(values=np.atleast_1d(image.values)[places][None], valid=valid, grid=None)
