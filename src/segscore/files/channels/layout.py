"""What a run of channels counts, and how each side holds its classes. It is plain data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from segscore.backends.form import Form
from segscore.labels.scheme import Labels

if TYPE_CHECKING:
    from segscore.files.options import FileOptions

# A file for each class; one file with a channel for each; one label map; or one file for the foreground.
Holding: TypeAlias = Literal["files", "stack", "map", "foreground"]
# What a channel of a label map holds where the truth is ignored.
VOID = -1


class Channels(NamedTuple):
    """The part of `FileOptions` that only a run of channels has. The rest describes one binary pair."""

    # Those of the result.
    labels: Labels
    form: Form
    # The options by which a label map is read. A channel's number is its class in their labels.
    scheme: FileOptions
    # The channels that are counted, in order. They are the classes of the result, if it has layers.
    counted: tuple[int, ...]
    # By side, how it holds the classes; and the axis of a stack's channels, where the user gave one.
    holdings: dict[str, Holding]
    axes: dict[str, int]
    # Whether a segment that a file of 3D Slicer lacks is an empty mask.
    allows_missing: bool
    # Whether the classes are those of the first truth, so that a later one must have no others.
    are_found: bool

    @property
    def is_of_the_foreground(self) -> bool:
        """Whether only class 1 of two is counted."""
        return "foreground" in self.holdings.values()

    @property
    def is_renumbered(self) -> bool:
        """Whether a class has another index in the result than in a label map, since some have no files."""
        return not self.is_of_the_foreground and self.counted != tuple(range(len(self.counted)))

    def layer_of(self, channel: int) -> int:
        """The layer of the result's table that a channel is counted in."""
        return self.counted.index(channel) if self.form.layers > 1 else 0
