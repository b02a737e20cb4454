"""Run benchmark suites and print their ratios as Markdown."""

import argparse
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SUITES = sorted(path.stem.removeprefix("test_") for path in HERE.glob("test_*.py"))

parser = argparse.ArgumentParser(
    "python -m bench", description=__doc__, epilog="Other options go to pytest: -k noise, --worst=5."
)
parser.add_argument(
    "suites", nargs="?", default="labels,startup", help=f"with commas, from: {', '.join(SUITES)}"
)
known, rest = parser.parse_known_args()
if unknown := set(known.suites.split(",")) - set(SUITES):
    parser.error(f"no such suite: {', '.join(sorted(unknown))}")
files = [str(HERE / f"test_{suite}.py") for suite in known.suites.split(",")]
sys.exit(pytest.main([*files, "-q", "-W", "default", "--disable-warnings", "--benchmark-quiet", *rest]))
