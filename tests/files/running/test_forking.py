"""The command forks its workers where that is safe, and leaves none behind."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.masks import save
from tests.helpers.signals import interruptible
from tests.test_confusion import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
# The command, with three workers however quick the files are. It tells of each fork.
COMMAND = """
import os, time
from segscore.cli import main
from segscore.files.running import counting, local
local._GIL_SECONDS, local._FORK_SECONDS = 1, 1e-9
os.register_at_fork(after_in_child=lambda: os.write(2, b"%d\\n" % os.getpid()))
add = counting._Counter.add
counting._Counter.add = lambda *given: time.sleep({}) or add(*given)
main()
"""


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    root, values = tmp_path_factory.mktemp("forks"), np.random.default_rng(0).integers(3, size=(2, 400, 5, 7))
    for side, own in zip(("truth", "pred"), values, strict=True):
        for k, mask in enumerate(own):
            save(root / f"{side}/{k:03}.png", mask.astype(np.uint8))
    # A run that compiles the kernels does not fork: Numba then loads SciPy, whose BLAS starts threads.
    subprocess.run(command(root, 0), capture_output=True, check=True)
    return root, np.bincount((3 * values[0] + values[1]).ravel()).reshape(3, 3)


def command(root, seconds):
    words = ["eval", root / "truth", root / "pred", "--classes", "3", "--threads", "3", "--json", "-"]
    return [sys.executable, "-W", "error", "-c", COMMAND.format(seconds), *words]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_forks_count_their_share(masks):
    run = subprocess.run(command(masks[0], 0.001), capture_output=True, check=True)
    assert json.loads(run.stdout)["matrix"] == masks[1].tolist()
    workers = list(map(int, run.stderr.split()))
    assert len(workers) == 2
    assert not any(map(is_running, workers))


@interruptible()
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (getattr(signal, "SIGKILL", 9), -9)])
def test_no_fork_outlives_the_command(masks, stop, status):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(masks[0], 0.2), **pipes, start_new_session=True) as process:
        workers = [int(process.stderr.readline()) for _ in range(2)]
        time.sleep(0.3)
        os.killpg(process.pid, stop)
        assert process.communicate() == (b"", b"")
        assert process.returncode == status
    deadline = time.monotonic() + 20
    while any(map(is_running, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_no_fork_in_a_library_call_or_beside_a_new_thread():
    code = """if True:
        import threading
        from segscore.files.running.forking import allow_forks, can_fork
        print(can_fork())
        allow_forks()
        print(can_fork())
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        print(can_fork())"""
    assert python(code).split() == ["False", "True", "False"]
