"""Every score beyond the confusion matrix, through each interface, on inputs that nothing was tuned to.

Above a megapixel each must be twice as fast as its fastest rival. Smaller inputs have no target.
"""

import math
from functools import partial

import numpy as np
import pytest

from bench.sweep_cases import CASES

SHAPES = {
    "one small image": (1, 157, 211),
    "a batch of 30 images": (30, 181, 203),
    "one large image": (1, 1203, 1411),
    "one small volume": (1, 41, 67, 59),
    "a batch of 6 volumes": (6, 48, 71, 65),
    "one large volume": (1, 77, 211, 193),
}


def is_array(value):
    return isinstance(value, np.ndarray)


def at_once(convert=lambda array: array):
    """An interface: a function of a case that gives the arguments of each update."""
    return lambda case: [
        {name: convert(each) if is_array(each) else each for name, each in case.inputs.items()}
    ]


def as_in_a_torch_loop(array):
    tensor = pytest.importorskip("torch").from_numpy(array)
    return tensor.long() if array.dtype.kind in "iu" else tensor


def in_fortran_order(array):
    """Each sample, as NIfTI files have them."""
    return np.moveaxis(np.asfortranarray(np.moveaxis(array, 0, -1)), -1, 0)


def one_by_one(case):
    return [
        {name: each[k : k + 1] if is_array(each) else each for name, each in case.inputs.items()}
        for k in range(len(case.inputs["truth"]))
    ]


INTERFACES = {
    "NumPy": at_once(),
    "torch": at_once(as_in_a_torch_loop),
    "Fortran order": at_once(in_fortran_order),
    "one by one": one_by_one,
}


def answer(case, updates):
    counts = case.make()
    for arguments in updates:
        counts.update(**arguments)
    return case.read(counts)


@pytest.mark.parametrize(
    ("score", "size", "interface"),
    [
        (score, size, interface)
        for size, shape in SHAPES.items()
        for score, (_, axes) in CASES.items()
        for interface in INTERFACES
        if len(shape) - 1 in axes and (interface == "NumPy" or shape[0] > 1 or math.prod(shape) > 1e6)
        if interface != "one by one" or shape[0] > 1
    ],
)
def test_arrays(race, score, size, interface):
    """The rivals keep their best input throughout: NumPy arrays of bytes, in C order."""
    case = CASES[score][0](SHAPES[size])
    race(
        f"{score}, {size}, {interface}",
        partial(answer, case, INTERFACES[interface](case)),
        case.rivals,
        targets={"fastest": 2} if math.prod(SHAPES[size]) > 1e6 else {},
        agree=partial(np.allclose, rtol=1e-5, atol=case.tolerance),
        rounds=3,
        warm=False,
    )


@pytest.mark.parametrize("score", CASES)
def test_ten_times_the_size(race, note, score):
    """One sample made of 20 copies side by side, against one of 2."""
    make, axes = CASES[score]
    case = make(SHAPES["one large volume" if 3 in axes else "one large image"])
    whole, tenth = (
        partial(answer, case, at_once(partial(_side_by_side, copies=copies))(case)) for copies in (20, 2)
    )
    result = race(f"{score}, 20 copies", whole, {"2 copies": tenth}, agree=lambda *_: True, rounds=3)
    note(f"{score}, time at ten times the size", 1 / result.ratio("2 copies"), "times", at_most=11)


def _side_by_side(array, copies):
    return np.concatenate([array] * copies, axis=-2)
