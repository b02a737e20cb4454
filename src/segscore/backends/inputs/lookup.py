"""The look-up from stored values to *codes*, which are the rows or the columns of the table.

There are C + 2 codes: the classes, then *ignored*, then *stray*. Kernels only fill the table.
What the ignored row holds means nothing: a kernel may put masked pixels and padding there.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from segscore.backends.form import MATRIX, Form
from segscore.labels.scheme import Labels
from segscore.support.rounding import round_up

# What becomes of a stray at a scored pixel. Only drop-ins drop such truth, or count strays.
Strays: TypeAlias = Literal["refuse", "drop-truth", "count"]


@dataclass(frozen=True, eq=False)
class Coding:
    """One side's look-up from stored values to codes."""

    listed: Mapping[int, int]  # The code of each value that is a class or ignored.
    otherwise: int  # The code of any other value.

    @cached_property
    def near(self) -> list[int]:
        """The codes of the *near* values: 0, 1, 2 and so on, which kernels look up by position."""
        reach = max(250, self.otherwise + 1)  # 250 leaves room for the far codes within one byte
        size = 1 + max((value for value in self.listed if 0 <= value < reach), default=0)
        return [self.code(value) for value in range(size)]

    @cached_property
    def far(self) -> dict[int, int]:
        """The codes of the other listed values, which kernels find by comparing or hashing."""
        return {value: code for value, code in self.listed.items() if not 0 <= value < len(self.near)}

    def code(self, value: int) -> int:
        """The row or column of one value."""
        return self.listed.get(value, self.otherwise)

    def byte_codes(self, dtype: str) -> list[int]:
        """The code of each of the 256 bit patterns of a one-byte dtype."""
        patterns = np.arange(256, dtype=np.uint8)
        return [self.code(int(value)) for value in patterns.astype(dtype)]


@dataclass(frozen=True, eq=False)
class Lookup:
    """The look-up from both sides' values to the table's rows and columns: a `Labels` as kernels need it.

    It is compared by identity, which makes caching by it cheap. Get one from `lookup_of`.
    """

    labels: Labels  # The scheme that it was made from.
    truth: Coding  # From the truth's values to rows.
    pred: Coding  # From the prediction's values to columns.
    strays: Strays  # What becomes of a stray at a scored pixel.
    classes: int  # The number of classes.
    ignored: int  # The row of truth that is not scored, and the column of predictions of no class.
    stray: int  # The row, and the column, of values that are neither a class nor ignored.
    width: int  # The number of codes, and so of a matrix's rows and columns.
    form: Form  # What the table counts.

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickles as the receiving process's one object for these labels, whose plans are cached."""
        return lookup_of, (self.labels, self.strays, self.form)

    @property
    def index_dtype(self) -> str:
        """The narrowest dtype that holds every code."""
        return "uint8" if self.width <= 256 else "uint16"

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The rows and the columns of the table, whose layers lie one below the other."""
        rows, columns = self.form.layer_shape(self.width)
        return self.form.layers * rows, columns

    @cached_property
    def layer_cells(self) -> int:
        return math.prod(self.form.layer_shape(self.width))

    @cached_property
    def cells(self) -> int:
        """The length of the flat table, with room for vector loops to run past its last cell."""
        return round_up(math.prod(self.shape), 1024)

    @cached_property
    def sample_width(self) -> int:
        """The length of one sample's row, which `SampleCounts` divides."""
        if self.form.kind == "channels":
            return 4 * self.form.layers
        return 3 * self.classes + len(self.labels.groups)

    @cached_property
    def void_beyond_classes(self) -> tuple[int, ...]:
        """The ignored values that are no class index."""
        return tuple(value for value in self.labels.ignore if value not in range(self.classes))

    def class_codes(self, side: str) -> list[int]:
        """The code of each index that an argmax yields, with the ignored and stray codes after them."""
        dropped = self.labels.ignored_classes if side == "truth" else ()
        return [self.ignored if index in dropped else index for index in range(self.width)]

    @cached_property
    def membership(self) -> NDArray[np.uint8]:
        """Whether each code belongs to each group, (width, groups)."""
        belongs = np.zeros((self.width, len(self.labels.groups)), np.uint8)
        for column, members in enumerate(self.labels.groups.values()):
            belongs[list(members), column] = 1
        return belongs


def lookup_of(labels: Labels, strays: Strays = "refuse", form: Form = MATRIX) -> Lookup:
    """The look-up for a scheme.

    Ignoring comes first for the truth, and last for the prediction, where a class is always a class.
    """
    return _lookup(labels, strays, form)


@lru_cache(maxsize=128)
def _lookup(labels: Labels, strays: Strays, form: Form) -> Lookup:
    ignored, stray = len(labels), len(labels) + 1
    ignore = dict.fromkeys(labels.ignore, ignored)

    def codes(given: Mapping[int, int | None] | None) -> dict[int, int]:
        if given is None:
            return {index: index for index in range(len(labels))}
        return {value: ignored if index is None else index for value, index in given.items()}

    truth = Coding(codes(labels.truth_map) | ignore, ignored if strays == "drop-truth" else stray)
    pred = Coding(ignore | codes(labels.pred_map), stray)
    return Lookup(labels, truth, pred, strays, len(labels), ignored, stray, width=stray + 1, form=form)
