"""Runs the unchanged count.cu on the CPU, from the real launch plan. Only runtime.py is replaced."""

import ctypes
import hashlib
import itertools
import os
import subprocess
from functools import cache, partial
from pathlib import Path

import numpy as np

from segscore.backends.cuda.launch import device_lookup
from segscore.backends.cuda.variant import Limits, source
from segscore.backends.inputs.views import view
from segscore.support.threads import LOCK

HERE = Path(__file__).parent
BUILDS = HERE.parents[2] / ".emulation_cache"
COMPILER = ["g++", "-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique", f"-I{HERE}"]
# A misaligned load kills a real context, so here it traps.
CHECKS = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
FAILURES = {1: "a barrier is never reached", 2: "shared memory overflows", 3: "the arguments do not match"}
_seeds = itertools.count()


class DeviceArray:
    """A NumPy array that claims to be on a GPU, and cannot be copied to the host."""

    def __init__(self, array, index=0):
        self.array, self.index = array, index
        self.shape, self.ndim = array.shape, array.ndim

    def __dlpack_device__(self):
        return 2, self.index

    def __getitem__(self, key):
        return type(self)(self.array[key], self.index)


class CopyableArray(DeviceArray):
    """One that can, as the ids of objects must."""

    def __array__(self, dtype=None, copy=None):
        return self.array.copy()


def _build(text, *options):
    tag = hashlib.sha256(repr((text, options, (HERE / "device.hpp").read_text())).encode()).hexdigest()
    target = BUILDS / f"{tag[:24]}.so"
    if not target.exists():
        BUILDS.mkdir(exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}")
        subprocess.run([*COMPILER, *options, "-xc++", "-", "-o", partial], input=text.encode(), check=True)
        partial.rename(target)
    return target


@cache
def _scheduler():
    return ctypes.CDLL(_build((HERE / "scheduler.cpp").read_text(), "-O2"), ctypes.RTLD_GLOBAL)


@cache
def _kernel(macros, optimise):
    _scheduler()
    text = '#include "device.hpp"\n' + source(macros) + (HERE / "entry.hpp").read_text()
    return ctypes.CDLL(_build(text, optimise, *CHECKS)).launch


class EmulatedRuntime:
    """Stands in for `segscore.backends.cuda.runtime.Runtime`: a GPU with three multiprocessors."""

    limits = Limits(3, 2048, 227 * 1024, 228 * 1024)
    library = "emulated"
    optimise = "-O0"

    def __init__(self, device):
        self.device = device
        self.enter, self.leave = LOCK.acquire, LOCK.release

    def resolve(self, views):
        return [
            v if v.device == "cpu" else view("input", v.owner.array)._replace(device=v.device) for v in views
        ]

    def zeros(self, shape, fractional):
        array = np.zeros(shape, np.float64 if fractional else np.int64)
        return array, array.ctypes.data

    def lookup(self, lookup):
        words = device_lookup(lookup).words
        return words, words.ctypes.data

    def launch_steps(self, launch, addresses, views):
        return [partial(self.run, launch, addresses)]

    def run(self, launch, addresses):
        assert launch.shared_bytes <= self.limits.shared_per_block
        sizes = launch.grid, launch.threads, launch.shared_bytes, next(_seeds)
        pointers, job = (ctypes.c_int64 * 7)(*addresses), launch.job.tobytes()
        status = _kernel(launch.macros, self.optimise)(*sizes, pointers, job, len(job))
        assert status == 0, FAILURES[status]

    def adopt(self, array):
        return array

    def to_host(self, array):
        return array.copy()
