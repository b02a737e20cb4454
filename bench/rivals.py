"""The other ways to get a confusion matrix, at their best settings. The tests use them as oracles too.

Each takes (truth, pred, classes), drops truth outside the classes, and returns the matrix.
"""

import multiprocessing
import runpy
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

import numba
import numpy as np

from segscore.files.synthetic import void_for


def recipe(truth, pred, classes, weights=None):
    kept = (truth >= 0) & (truth < classes)
    columns = pred[kept] if np.can_cast(pred.dtype, int) else pred[kept].astype(int)
    cells = classes * truth[kept].astype(int) + columns
    return np.bincount(cells, None if weights is None else weights[kept], classes * classes).reshape(
        classes, classes
    )


def calc_hist(truth, pred, classes):
    """OpenCV takes one- and two-byte labels only, and returns float32."""
    import cv2

    planes = [each.reshape(-1, each.shape[-1]).view(f"u{each.itemsize}") for each in (truth, pred)]
    return cv2.calcHist(planes, [0, 1], None, [classes] * 2, [0, classes] * 2)


def torchmetrics_matrix(truth, pred, classes):
    import torch
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    pred, truth = torch.as_tensor(pred), torch.as_tensor(truth)
    return multiclass_confusion_matrix(
        pred, truth, classes, ignore_index=void_for(classes), validate_args=False
    )


def scikit_learn(truth, pred, classes):
    from sklearn.metrics import confusion_matrix

    return confusion_matrix(truth.ravel(), pred.ravel(), labels=range(classes))


RIVALS = {
    "np.bincount": recipe,
    "cv2.calcHist": calc_hist,
    "torchmetrics": torchmetrics_matrix,
    "scikit-learn": scikit_learn,
}


# The user's own kernels, which join every race of labels.
ENTRANTS = {}


def enter(kernel):
    """Add an entrant, given as FILE:FUNCTION."""
    path, _, name = kernel.rpartition(":")
    function = runpy.run_path(path).get(name) if path else None
    if not callable(function):
        raise ValueError(f"{kernel} names no function; give it as in my_kernel.py:count")
    ENTRANTS[name] = function


def entrants(truth, pred, classes):
    """Each entrant on these inputs, after a first call in which it may compile or return NotImplemented."""
    calls = {name: partial(function, truth, pred, classes) for name, function in ENTRANTS.items()}
    return {name: call for name, call in calls.items() if call() is not NotImplemented}


@numba.njit(parallel=True)
def _prange_loop(truth, pred, classes):
    threads = numba.get_num_threads()
    tables = np.zeros((threads, classes * classes + 16), np.int64)
    for thread in numba.prange(threads):
        own, first, last = (
            tables[thread],
            truth.size * thread // threads,
            truth.size * (thread + 1) // threads,
        )
        for i in range(np.uint64(first), np.uint64(last)):
            if 0 <= truth[i] < classes:
                own[np.uint64(truth[i]) * np.uint64(classes) + np.uint64(pred[i])] += 1
    return tables.sum(0)[: classes * classes].reshape(classes, classes)


@cache
def _inputs(make):
    return [each.ravel() for each in make[0](*make[1:])]


def _prange(make, classes):
    return _prange_loop(*_inputs(make), classes)


@contextmanager
def prange_rival(make, classes):
    """A plain parallel Numba loop over `make[0](*make[1:])`, in a process of its own.

    Its OpenMP threads would otherwise change how torch and every later fork behave here.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda: pool.submit(_prange, make, classes).result()


def agree(ours, theirs):
    """Equal, or as near as float32 counts can be."""
    theirs = np.asarray(theirs)
    return np.allclose(
        ours, theirs, rtol={"float32": 1e-6, "float64": 1e-9}.get(theirs.dtype.name, 0), atol=0
    )
