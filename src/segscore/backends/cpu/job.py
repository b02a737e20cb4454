"""The settings of one plan, as the counter's kernels read them from memory."""

from typing import NamedTuple


class Job(NamedTuple):
    """A plan as int64 words. It holds no address of an input, so every update with that plan shares it.

    A thread has two areas of memory: *zeroed*, which is all zero between updates and begins with the private
    table to commit, and *scratch*, which may hold anything.
    """

    truth: int  # The address of the spec of the source of the truth's keys.
    pred: int  # The same for the prediction.
    weights: int  # The same for a mask or for weights; 0 if there are none.
    finder: int  # The same for the `Finder` of wide labels' runs; 0 if every label becomes a key.
    row_offsets: int  # The address of int32 (truth keys,): the first cell of each key's row.
    column_offsets: int  # The address of int32 (pred keys,): each key's column.
    membership: int  # The address of `Lookup.membership`; 0 without samples.
    classes: int  # The number of classes, which is also the ignored row.
    width: int  # The number of codes.
    cells: int  # The length of the flat table, with its padding.
    layers: int  # The number of its layers.
    layer_cells: int  # The cells in one of them.
    stray_bin: int  # The stray row of a binned layer; 0 if it is not binned.
    positive: int  # For curves, the true class of a positive pixel; -1 if that is the layer.
    channels: int  # The number of layers if they are channels, and otherwise 0.
    groups: int  # The number of groups of classes.
    samples: int  # The number of samples. Without ids, the whole input is one.
    sample_width: int  # The length of a sample's row.
    spans: int  # The spans of one sample.
    span_pixels: int  # The pixels in one span.
    span_pieces: int  # The pieces that one span is cut into.
    piece_pixels: int  # The pixels that a thread takes at a time.
    tile_pixels: int  # The pixels in one call of a source.
    dropped_key: int  # A key of the truth that lies in the ignored row; -1 if none does.
    bin_pitch: int  # `Bins.pitch`.
    bin_way: int  # `Bins.way`.
    bin_size: int  # `Bins.size`; 0 if bins are not used.
    sample_table: int  # The offset in zeroed memory of the private table of the current sample.
    bins: int  # The offset in zeroed memory of the bins.
    sums: int  # The offset in zeroed memory of the current sample's row, with one segment to spare.
    block_scratch: int  # The offset in scratch memory of what one block needs.
    journal: int  # The offset in scratch memory of the journal.
    entries: int  # The room in the journal; 0 if there is none.
