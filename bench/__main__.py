"""Race segscore against its rivals, and print the ratios as Markdown."""

import argparse
import sys
from pathlib import Path

import pytest

from bench import rivals
from bench.reporter import Reporter
from bench.results import load, save
from bench.selections import SELECTIONS

HERE = Path(__file__).parent
SUITES = sorted(path.stem.removeprefix("test_") for path in HERE.glob("test_*.py"))
# Races may take minutes, and the rivals may warn.
PYTEST_OPTIONS = [
    *("-qq", "--tb=short", "-W", "default", "--disable-warnings", "--benchmark-quiet"),
    *("--timeout=0", "-o", "faulthandler_timeout=0"),
]


def parser():
    made = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="Other options after the suites go to pytest, such as -k noise.",
        allow_abbrev=False,
    )
    names = ", ".join([*SELECTIONS, *SUITES])
    made.add_argument("suites", nargs="?", default="headlines", help=f"with commas, from: {names}")
    made.add_argument("--kernel", action="append", default=[], metavar="FILE:FUNCTION", help="race your own")
    made.add_argument("--save", type=Path, metavar="FILE", help="keep the results, as JSON")
    made.add_argument("--baseline", type=Path, metavar="FILE", help="compare with results that were kept")
    made.add_argument("--chart", type=Path, metavar="FILE", help="draw the leads, as SVG or PNG")
    made.add_argument("--worst", type=int, default=0, metavar="N", help="end with the N worst rows")
    return made


def races_of(suite):
    if suite not in (*SELECTIONS, *SUITES):
        raise ValueError(f"no such suite: {suite}")
    return [str(HERE / each) for each in SELECTIONS.get(suite, [f"test_{suite}.py"])]


def main():
    given, rest = parser().parse_known_args()
    try:
        races = [race for suite in given.suites.split(",") for race in races_of(suite)]
        reporter = Reporter(load(given.baseline) if given.baseline else None, given.worst)
        for kernel in given.kernel:
            rivals.enter(kernel)
    except (OSError, ValueError) as error:
        parser().error(str(error))
    status = pytest.main([*races, *PYTEST_OPTIONS, *rest], plugins=[reporter])
    if given.save and reporter.results:
        save(reporter.results, given.save)
    if given.chart and reporter.results:
        from bench.chart import draw

        draw(reporter.results, given.chart)
    return status


if __name__ == "__main__":
    sys.exit(main())
