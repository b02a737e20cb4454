"""Everything that needs a GPU: the tests, compute-sanitizer if it is there, and the benchmarks."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short"]
# With no pools, every array is an allocation of its own, so the sanitizer sees each overrun.
UNPOOLED = "import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"
# These time or capture work, or start processes, and so have the device to themselves.
ALONE = ["tests/backends/cuda/test_on_a_device.py", "tests/integrations/test_on_a_device.py"]
APART = [f"--ignore={path}" for path in ALONE]
SOFT = [f"tests/test_{name}.py" for name in ("multilabel", "curves", "calibration")]
KERNEL_TESTS = ["tests/backends", *SOFT, "-q", "-m", "gpu", *APART, "-k"]


def steps():
    yield "tests", [*PYTEST, "tests", *APART, "-m", "gpu", "-n", str(min(8, os.cpu_count()))]
    yield "streams, graphs and loops", [*PYTEST, *ALONE]
    if sanitizer := shutil.which("compute-sanitizer"):
        for tool, chosen in (("memcheck", "oracle or equals or strips"), ("racecheck", "one_hot or 300")):
            command = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kne=count"]
            yield tool, [*command, sys.executable, "-c", UNPOOLED, *KERNEL_TESTS, chosen]
    yield "benchmarks", [sys.executable, "-m", "bench", "gpu,variants"]


def main():
    environment = {**os.environ, "SEGSCORE_REQUIRE_GPU": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    rows, failed = [], False
    for name, command in steps():
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=Path(__file__).parents[1], env=environment, stdout=subprocess.PIPE, text=True
        )
        print(done.stdout, flush=True)
        failed |= done.returncode != 0
        outcome = ("FAILED: " if done.returncode else "") + done.stdout.strip().rpartition("\n")[2].strip(
            "= "
        )
        missed = f"; {done.stdout.count('**missed**')} targets missed" if name == "benchmarks" else ""
        rows.append(f"| {name} | {outcome}{missed} | {time.perf_counter() - started:.0f} s |")
    print("| step | result | time |", "|---|---|---|", *rows, sep="\n")
    return failed


if __name__ == "__main__":
    sys.exit(main())
