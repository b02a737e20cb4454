"""The one way from files to counts, which `evaluate` and `segscore eval` both take.

| step                                        | where       |
|---------------------------------------------|-------------|
| check the options                           | `options`   |
| find the files of each sample               | `pairing/`  |
| read them                                   | `formats/`  |
| lay them over each other                    | `aligning/` |
| turn their values into labels               | `decoding/` |
| count them on many cores, and merge the sum | `running/`  |
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from segscore.confusion import ConfusionMatrix
from segscore.files.options import check_options
from segscore.files.pairing.pairs import Pairing, find_pairs
from segscore.labels.scheme import NOUNS, ClassRefs, Labels
from segscore.storage.accumulator import holding


class Pipeline:
    """One run over files, from all the keywords of `evaluate`.

    Each step waits until it is needed, so the command can refuse a mistake before Numba is loaded.
    """

    def __init__(
        self, keywords: Mapping[str, Any], choose_means: Callable[[Labels], ClassRefs | None] | None = None
    ) -> None:
        self._keywords = keywords
        self.options = check_options(choose_means, **keywords)

    @cached_property
    def pairing(self) -> Pairing:
        """The files of each sample."""
        roots, suffixes = ([self._keywords[side + end] for side in NOUNS] for end in ("", "_suffix"))
        return find_pairs(self.options, roots, suffixes, self._keywords["list"])

    def count(self) -> ConfusionMatrix:
        """Count all samples."""
        pairing = self.pairing
        from segscore.files.running.run import count_pairs

        state = count_pairs(self.options, pairing, self._keywords["threads"], self._keywords["scheduler"])
        return holding(ConfusionMatrix, state)

    def pictures(self, sample: object) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Small pictures of a sample, by its id, if it is an image."""
        from segscore.files.pictures import pictures

        return pictures(self.options, next(pair for pair in self.pairing.pairs if pair.key == sample))
