"""Awkward arrays. Hypothesis picks the structure, and a seeded generator fills in the values."""

import numpy as np
from hypothesis import strategies as st

# Around the widths of vectors, packs, blocks and tiles.
EDGES = [
    0,
    1,
    2,
    15,
    16,
    17,
    63,
    64,
    65,
    66,
    127,
    129,
    511,
    513,
    1023,
    1025,
    2047,
    2049,
    2113,
    4097,
    8193,
    65537,
]
LAYOUTS = ["plain", "offset", "fortran", "crop", "step", "flip", "transposed"]

generators = st.integers(0, 2**32).map(np.random.default_rng)
run_lengths = st.sampled_from([1, 2, 5, 7, 16, 64, 73, 1000, 10**6])
layouts = st.sampled_from(LAYOUTS)
shapes = st.one_of(
    st.tuples(st.sampled_from(EDGES)),
    st.tuples(st.integers(1, 5), st.sampled_from(EDGES[1:-2])),
    st.tuples(st.integers(1, 4), st.integers(1, 40), st.sampled_from([1, 3, 16, 70, 129])),
    st.sampled_from([(), (3, 0, 2), (2, 1, 3, 2, 5), (700, 1031)]),
)


def runs(rng, values, shape, length):
    """Values in runs of about this length."""
    size = int(np.prod(shape))
    starts = np.cumsum(rng.random(size) < 1 / length)
    return np.asarray(values)[rng.integers(len(values), size=size + 1)[starts]].reshape(shape)


def arranged(array, layout):
    """The same values at other strides, with rubbish in the gaps."""
    if not array.ndim or layout == "plain":
        return array
    if layout == "fortran":
        return np.asfortranarray(array)
    if layout == "flip":
        return np.flip(np.flip(array).copy())
    if layout == "transposed":
        return np.moveaxis(np.moveaxis(array, -1, 0).copy(), 0, -1)
    if layout == "offset":
        target = np.empty(array.size + 1, array.dtype)[1:].reshape(array.shape)
    else:
        larger = [n + 3 if layout == "crop" else 2 * n for n in array.shape]
        window = tuple(slice(1, n + 1) if layout == "crop" else slice(None, None, 2) for n in array.shape)
        target = np.full(larger, 99).astype(array.dtype)[window]
    target[...] = array
    return target
