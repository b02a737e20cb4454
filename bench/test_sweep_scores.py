"""Every score beyond the confusion matrix, through each interface, on inputs that nothing was tuned to.

Above a megapixel each must be twice as fast as its fastest rival. Smaller inputs have no target.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import segscore
from bench.sweep_cases import CASES
from segscore.support.threads import get_num_threads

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


EACH = [(score, size) for size in SHAPES for score in CASES if len(SHAPES[size]) - 1 in CASES[score][1]]


@pytest.fixture
def sweep(race):
    def run(score, size, interface, ours, rivals, tolerance, **more):
        targets = {"fastest": 2} if math.prod(SHAPES[size]) > 1e6 else {}
        agree = partial(np.allclose, rtol=1e-5, atol=tolerance)
        race(
            f"{score}, {size}, {interface}",
            ours,
            rivals,
            targets=targets,
            agree=agree,
            rounds=5,
            warm=False,
            **more,
        )

    return run


@pytest.mark.parametrize(
    ("score", "size", "interface"),
    [
        (score, size, interface)
        for score, size in EACH
        for interface in INTERFACES
        if interface == "NumPy" or math.prod(SHAPES[size]) > 1e6
        if interface != "one by one" or SHAPES[size][0] > 1
    ],
)
def test_arrays(sweep, score, size, interface):
    """The rivals keep their best input throughout: NumPy arrays of bytes, in C order."""
    case = CASES[score][0](SHAPES[size])
    sweep(
        score,
        size,
        interface,
        partial(answer, case, INTERFACES[interface](case)),
        case.rivals,
        case.tolerance,
    )


@pytest.mark.parametrize(("score", "size"), [each for each in EACH if math.prod(SHAPES[each[1]]) > 1e6])
def test_adapter(sweep, score, size):
    """One epoch of a metric that exists, from `reset` to `compute`."""
    from segscore.integrations.torchmetrics import SegmentationScore

    case = CASES[score][0](SHAPES[size])
    [inputs], counts = INTERFACES["torch"](case), case.make()
    options = {"multilabel": True, "threshold": inputs.pop("threshold")} if "threshold" in inputs else {}
    options |= {"measures": counts.measures} if counts.measures else {}
    metric = SegmentationScore(counts.labels, case.score, **options)
    preds, target = inputs.pop("pred" if "pred" in inputs else "logits"), inputs.pop("truth")

    def epoch():
        metric.reset()
        metric.update(preds, target, **inputs)
        return metric.compute()

    def expected():
        return case.read(metric.counts())

    sweep(score, size, "the adapter", epoch, case.rivals, case.tolerance, expected=expected)


def files_and_options(case):
    """What the two sides' files hold, and the keywords of `evaluate`."""
    given, counts = case.inputs, case.make()
    if "truth_instances" in given:
        sides = [given[name].astype(np.uint16) for name in ("truth_instances", "pred_instances")]
        return sides, {"instances": True, "measures": counts.measures}
    if "pred" in given:
        options = {"classes": counts.labels, "measures": counts.measures, "spacing": given.get("spacing")}
        return [given["truth"], given["pred"]], options
    options = {
        "dice": {"multilabel": True, "threshold": given.get("threshold"), "truth_axis": 0, "pred_axis": 0},
        "auroc": {"binary": True, "scores": "auroc"},
        "ece": {"classes": counts.labels, "scores": "ece", "pred_axis": 0},
    }[case.score]
    return [given["truth"], softmax(given["logits"], 1) if case.score == "ece" else given["logits"]], options


def saved(path, values):
    """Masks as PNG where they can be, and all else as .npy."""
    path.parent.mkdir(exist_ok=True)
    if values.ndim == 2 and values.dtype.kind != "f":
        Image.fromarray(values).save(path := path.with_suffix(".png"))
    else:
        np.save(path := path.with_suffix(".npy"), values)
    return path


@pytest.mark.parametrize(("score", "size"), [each for each in EACH if each[0] != "pq"])
def test_files(sweep, tmp_path, score, size):
    """The rivals read the files on all cores. PQ needs a dataset's files, which test_objects.py has."""
    case = CASES[score][0](SHAPES[size])
    sides, options = files_and_options(case)
    folders = {"truth": tmp_path / "truth", "pred": tmp_path / "pred"}
    paths = [
        saved(folder / f"{k:03}", sample)
        for folder, side in zip(folders.values(), sides, strict=True)
        for k, sample in enumerate(side)
    ]

    def read(path):
        return np.load(path) if path.suffix == ".npy" else np.asarray(Image.open(path))

    with ThreadPoolExecutor(get_num_threads()) as pool:
        rivals = {
            name: lambda rival=rival: list(pool.map(read, paths)) and rival()
            for name, rival in case.rivals.items()
        }
        ours = partial(segscore.evaluate, **folders, **options)
        sweep(score, size, "files", lambda: case.read(ours()), rivals, case.tolerance)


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
