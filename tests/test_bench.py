"""The benchmarks' command works. Nothing here depends on how fast anything is."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench import gpu
from bench.selections import SELECTIONS
from tests.helpers.needs import need

ROOT = Path(__file__).parents[1]
ONE_RACE = "labels", "-k", "test_headline_small and narrow-scenes"


def bench(*words):
    need("pytest_benchmark")
    command = [sys.executable, "-m", "bench", *map(str, words)]
    # pytest-benchmark times nothing where it takes itself to be a worker of xdist.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, encoding="utf-8")


@pytest.fixture
def kernel(tmp_path):
    """The example of the docs, in a file."""
    page = (ROOT / "docs" / "benchmarking.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    return tmp_path / "mine.py"


def test_an_entrant_a_baseline_and_a_chart(kernel, tmp_path):
    saved, chart = tmp_path / "saved.json", tmp_path / "chart.svg"
    first = bench(*ONE_RACE, "--kernel", f"{kernel}:count", "--save", saved, "--chart", chart)
    assert re.search(r"## labels\n\n.*\n.*\n\| scenes, 19 classes.*x count", first.stdout), first.stdout
    [result] = json.loads(saved.read_text())
    assert result["name"] in chart.read_text()
    saved.write_text(json.dumps([result | {"value": 1e9}]))
    assert "| -100% (np.bincount: " in bench(*ONE_RACE, "--baseline", saved).stdout


def test_a_wrong_entrant_fails(kernel):
    kernel.write_text(kernel.read_text().replace("+= 1", "+= 2"))
    done = bench(*ONE_RACE, "--kernel", f"{kernel}:count")
    assert (done.returncode, "count gives another answer" in done.stdout) == (1, True)


def test_mistakes_are_named(kernel):
    for words, message in (
        (["lables"], "no such suite: lables"),
        (["--kernel", f"{kernel}:cuont"], "names no function"),
        (["--baseline", kernel], "is not a file that --save wrote"),
    ):
        assert message in bench(*words).stderr


@pytest.mark.parametrize("name", SELECTIONS)
def test_the_races_of_a_selection_exist(name):
    need("torchmetrics")
    done = bench(name, "--collect-only", "-v")
    assert (done.returncode, done.stdout.count("::")) == (0, len(SELECTIONS[name])), done.stdout


def test_the_steps_on_a_gpu_name_tests_that_exist():
    words = [*gpu.KERNEL_TESTS, *(word for _, command in gpu.steps() for word in command)]
    paths = [path for word in words for path in re.findall(r"tests/.*", word)]
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
