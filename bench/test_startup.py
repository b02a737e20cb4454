"""The time from a fresh interpreter to the import, and to the first result."""

import os
import statistics
import subprocess
import sys

SCRIPT = """
import time
started = time.perf_counter()
import segscore
imported = time.perf_counter()
assert segscore.score(truth=[0, 1, 1], pred=[0, 1, 0], classes=2).miou == 0.5
print(imported - started, time.perf_counter() - started)
"""


def seconds(cache):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    return [
        float(word)
        for word in subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment).split()
    ]


def test_headline_startup(note, tmp_path):
    cold = [seconds(tmp_path / str(run))[1] for run in range(3)]
    imports, warm = zip(*(seconds(tmp_path / "0") for _ in range(7)), strict=True)
    note("import segscore", statistics.median(imports), "s", at_most=0.2)
    note("first result, warm kernel cache", statistics.median(warm), "s", at_most=0.8)
    note("first result, cold kernel cache", statistics.median(cold), "s", at_most=5)
