"""Run benchmark suites and print their ratios as Markdown."""

import argparse
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SUITES = sorted(path.stem.removeprefix("test_") for path in HERE.glob("test_*.py"))


def main():
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="Options after the suites go to pytest: -k noise, --worst=5.",
    )
    parser.add_argument(
        "suites", nargs="?", help=f"with commas, from: {', '.join(SUITES)}; by default, the CPU headlines"
    )
    known, rest = parser.parse_known_args()
    suites = (known.suites or "labels,logits,startup").split(",")
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    files = [str(HERE / f"test_{suite}.py") for suite in suites]
    options = [
        "-q",
        "-W",
        "default",
        "--disable-warnings",
        "--benchmark-quiet",
        "--timeout=0",
        "-o",
        "faulthandler_timeout=0",
    ]
    return pytest.main([*files, *options, *([] if known.suites else ["-k", "headline"]), *rest])


if __name__ == "__main__":
    sys.exit(main())
