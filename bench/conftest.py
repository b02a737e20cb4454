"""The fixtures `race` and `note`, whose results reporter.py prints."""

import compileall
import math
import operator
import statistics
import time
from pathlib import Path

import pytest

import segscore
from bench.results import Result

_ROUND_SECONDS = 0.004
_RIVAL_SECONDS = 1.5


class _Runner:
    """One contender, called often enough in a row that the clock can time it."""

    def __init__(self, function, wait, warm):
        self.function, self.wait, self.times, self.calls = function, wait, [], 1
        if warm:
            function()
        started = time.perf_counter()
        self.answer = self.round()
        self.first = time.perf_counter() - started
        self.calls = math.ceil(_ROUND_SECONDS / self.first)

    def round(self):
        for _ in range(self.calls):
            answer = self.function()
        self.wait()
        return answer

    def settle(self):
        """Let the last contender's threads stop spinning, and bring small inputs back into the cache."""
        if self.first < 0.1:
            time.sleep(0.01)
            self.function()
        self.wait()

    def time(self):
        if self.times and sum(self.times) * self.calls > _RIVAL_SECONDS:
            return
        self.settle()
        started = time.perf_counter()
        self.round()
        self.times.append((time.perf_counter() - started) / self.calls)


@pytest.fixture(scope="session", autouse=True)
def _bytecode():
    """As pip writes it when it installs. Under PYTHONDONTWRITEBYTECODE, a checkout would have none."""
    compileall.compile_dir(Path(segscore.__file__).parent, quiet=1)


@pytest.fixture
def race(benchmark, record_property):
    """Time `ours` against `rivals` (name: function) in alternating rounds, and record the ratios of medians.

    Before any timing, `agree(answer, rival's result)` must hold for each rival, where `answer` is the result
    of `expected()`, or else of `ours()`. A rival named "ceiling" has no result. `targets` maps a rival's
    name, or "fastest", to the ratio wanted; a miss is printed and never fails. `wait` blocks until a device
    is idle. With `warm=False`, rivals that take seconds are not called once more beforehand.
    """

    def run(
        name, ours, rivals, *, targets=None, agree=operator.eq, expected=None, rounds=11, warm=True, wait=None
    ):
        wait = wait or (lambda: None)
        us = _Runner(ours, wait, True)
        answer = expected() if expected else us.answer
        others = {
            rival: _Runner(function, wait, warm or rival == "ceiling") for rival, function in rivals.items()
        }
        for rival, runner in others.items():
            assert rival == "ceiling" or agree(answer, runner.answer), f"{rival} gives another answer"
            runner.answer = None

        def rivals_then_settle():
            for runner in others.values():
                runner.time()
            us.settle()

        benchmark.pedantic(us.round, setup=rivals_then_settle, rounds=rounds)
        seconds = {rival: statistics.median(runner.times) for rival, runner in others.items()}
        benchmark.extra_info.update(calls_per_round=us.calls, rivals=seconds)
        result = Result(name, benchmark.stats.stats.median / us.calls, seconds, targets or {})
        record_property("result", result)
        return result

    return run


@pytest.fixture
def note(record_property):
    """Record a figure that is not a race, such as memory: `note(name, value, unit, at_most=)`."""

    def record(name, value, unit, at_most=None):
        targets = {} if at_most is None else {"at most": at_most}
        record_property("result", Result(name, value, {}, targets, unit))

    return record
