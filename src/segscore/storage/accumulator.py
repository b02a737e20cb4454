"""What every accumulator can do with its state: add, copy, reset, pickle and save it."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

from segscore.labels.scheme import Labels
from segscore.storage.columns import Measure
from segscore.storage.state import State
from segscore.support.atomic_write import StrPath, replacing

Subclass = TypeVar("Subclass", bound="Accumulator")


class Accumulator:
    """Counts that grow batch by batch. A subclass adds `update`, and the ways to score them."""

    _state: State
    # The measures that its saved counts may name.
    _MEASURES: ClassVar[Mapping[str, type[Measure]]] = {}

    @property
    def labels(self) -> Labels:
        """The label scheme."""
        return self._state.labels

    @property
    def measures(self) -> tuple[Measure, ...]:
        """The measures that are applied to each sample."""
        return self._state.measures

    @property
    def title(self) -> str | None:
        """What the run is called in outputs, if `evaluate` or the command was given a title."""
        return self._state.provenance.origin.title or None

    @property
    def sources(self) -> list[dict[str, Any]]:
        """For each call of `evaluate` behind the counts: its "truth", "pred" and "options"."""
        return [{**each, "options": dict(each["options"])} for each in self._state.provenance.origin.sources]

    @property
    def backend(self) -> str | None:
        """Where the counts are: "cpu" or "cuda", and None before the first update."""
        return self._state.table.backend

    def reset(self) -> None:
        """Zero the counts in place, and drop the samples. The counts stay on their device.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(1)
        >>> cm.update(truth=[0], pred=[0])
        >>> cm.reset()
        >>> cm.matrix.tolist()
        [[0]]
        """
        self._state.reset()

    def to_host(self) -> Self:
        """A copy whose counts are NumPy arrays.

        Returns
        -------
        accumulator
            Of the same class.

        Raises
        ------
        ValueError
            If an earlier update on a GPU met a value that cannot be counted.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(1)
        >>> cm.update(truth=[0], pred=[0])
        >>> cm.to_host().backend
        'cpu'
        """
        return holding(type(self), State.restore(self._state.snapshot()))

    def without_samples(self) -> Self:
        """A copy with the pooled counts only, which can be added to a run that has the same sample ids.

        Returns
        -------
        accumulator
            It has no scores per sample, and keeps only the measures that have pooled scores.

        Examples
        --------
        >>> from segscore import ConfusionMatrix
        >>> cm = ConfusionMatrix(1)
        >>> cm.update(truth=[0], pred=[0], ids=["a"])
        >>> (cm.without_samples() + cm.without_samples()).matrix.tolist()
        [[2]]
        """
        return holding(type(self), self._state.without_samples())

    def save(self, path: StrPath) -> None:
        """Write the counts to a file that `segscore.load` opens, in this release and every later one.

        Parameters
        ----------
        path : str or path
            Any name will do. The file appears whole or not at all.

        Raises
        ------
        OSError
            If the file cannot be written. An old one is then as it was.
        ValueError
            If an earlier update on a GPU met a value that cannot be counted.

        Examples
        --------
        >>> import segscore, tempfile
        >>> cm = segscore.ConfusionMatrix(2)
        >>> cm.update(truth=[0, 1, 1], pred=[0, 1, 0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cm.save(f"{folder}/run.counts")
        ...     segscore.load(f"{folder}/run.counts").matrix.tolist()
        [[1, 0], [1, 1]]
        """
        from segscore.storage.save_and_load import write  # Not sooner: zipfile and json take 4 ms to load.

        saved = self._state.snapshot()
        with replacing(path) as file:
            write(file, saved)

    def __iadd__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        self._state.add(other._state)
        return self

    def __add__(self, other: Self) -> Self:
        return self.__copy__().__iadd__(other)

    def __radd__(self, other: int) -> Self:
        """Lets `sum` start from 0."""
        return self.__copy__() if isinstance(other, int) and other == 0 else NotImplemented

    def __copy__(self) -> Self:
        return holding(type(self), self._state.copy())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the saved format, and so keeps opening for as long as that does."""
        from segscore.storage.save_and_load import write

        saved, file = self._state.snapshot(), io.BytesIO()
        write(file, saved, compress=False)
        return {"saved": file.getvalue(), "is_bound": saved.counts is not None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from segscore.storage.save_and_load import read

        saved = read(io.BytesIO(state["saved"]), "the pickle", self._MEASURES)
        self._state = State.restore(saved if state["is_bound"] else saved._replace(counts=None))


def state_of(accumulator: Accumulator) -> State:
    """The state of an accumulator, for the rest of the package. Users have no need of it."""
    return accumulator._state


def holding(kind: type[Subclass], state: State) -> Subclass:
    """A new accumulator of some class around a state."""
    accumulator = object.__new__(kind)
    accumulator._state = state
    return accumulator
