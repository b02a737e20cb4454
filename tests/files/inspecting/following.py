"""Running `inspect`, and then each command that it printed."""

import json
import shlex
from pathlib import Path

import numpy as np

from tests.helpers.masks import save


def commands(cli, *roots):
    """The words of each printed command, after `segscore`."""
    result = cli("inspect", *roots)
    lines = [line for line in result.out.splitlines() if line.startswith("segscore eval")]
    assert (result.code, result.err) == (0 if lines else 1, "")
    assert not lines or result.out.splitlines()[-1] == lines[-1]
    return [shlex.split(line)[1:] for line in lines]


def scores(cli, *roots, pred=None):
    """The JSON of each printed command. `pred` takes the place of PRED."""
    found = []
    for words in commands(cli, *roots):
        result = cli(*(pred if word == "PRED" else word for word in words), "--json", "-")
        assert result.code == 0, (words, result.err)
        found.append(json.loads(result.out))
    return found


def mious(cli, *roots, pred=None):
    return [each["miou"] for each in scores(cli, *roots, pred=pred)]


def masks(classes, samples=4, shape=(24, 32), seed=0, right=0.85):
    """Class indices of both sides, as (samples, *shape).

    Class 0 is the largest, and errors come in blocks.
    """
    rng = np.random.default_rng(seed)
    coarse = (samples, *(length // 2 for length in shape))
    truth = np.where(rng.random(coarse) < 0.4, 0, rng.integers(classes, size=coarse))
    pred = np.where(rng.random(coarse) < right, truth, rng.integers(classes, size=coarse))
    return [np.kron(each, np.ones((1, *[2] * len(shape)), int)).astype(np.uint8) for each in (truth, pred)]


def with_void(truth, value=255):
    """The truth with a void border, and where it is scored."""
    scored = np.ones(truth.shape, bool)
    scored[..., :2] = False
    return np.where(scored, truth, np.uint8(value) if value >= 0 else np.int16(value)), scored


def write(truth, pred, ends=(".png", ".png"), **options):
    for side, stack, end in zip(("gt", "out"), (truth, pred), ends, strict=True):
        for k, values in enumerate(stack):
            save(Path(side, f"{k}{end}"), values, **options)
    return "gt", "out"


def miou(truth, pred, over=None):
    """By NumPy, over the classes that occur. A prediction of -1 is no class."""
    classes = sorted({*np.unique(truth), *np.unique(pred)} - {-1}) if over is None else over
    return np.mean([((truth == k) & (pred == k)).sum() / ((truth == k) | (pred == k)).sum() for k in classes])


def photograph(*shape):
    return np.random.default_rng(1).integers(256, size=shape, dtype=np.uint8)
