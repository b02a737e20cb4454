"""The time to read arrays once, with the threads that segscore may use."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba
import numpy as np

from segscore.support.threads import get_num_threads


@numba.njit(nogil=True)
def _read(first, second):
    """Two streams at a time, since one alone does not keep every core's memory queue full."""
    seen = np.uint64(0)
    for i in range(first.size):
        seen |= first[i] ^ second[i]
    return seen


@cache
def _pool(threads):
    return ThreadPoolExecutor(threads)


def read_once(*arrays):
    """A function that reads these dense arrays, and returns nothing."""
    threads = get_num_threads()
    shares = [[] for _ in range(threads)]
    for array in arrays:
        raw = array.ravel(order="K").view(np.uint8)
        assert np.shares_memory(raw, array)
        words = raw[: raw.size // (16 * threads) * 16 * threads].view(np.uint64)
        for share, halves in zip(shares, words.reshape(threads, 2, -1), strict=True):
            share.append(halves)

    def work(share):
        for halves in share:
            _read(*halves)

    def run():
        others = [_pool(threads).submit(work, share) for share in shares[1:]]
        work(shares[0])
        for other in others:
            other.result()

    return run
