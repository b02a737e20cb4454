"""Run with only the wheel installed: it holds every file of the source tree, and works without the extras."""

import subprocess
import sys
from pathlib import Path

import segscore

source, installed = Path(sys.argv[1], "segscore").resolve(), Path(segscore.__file__).parent
assert source != installed, "the checkout was imported"
wanted = [path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
absent = [path for path in wanted if not (installed / path.relative_to(source)).exists()]
assert wanted
assert not absent, absent

command = Path(sys.executable).with_name("segscore")
subprocess.run(
    [command, "demo", "--save", "run.counts", "--html", "run.html"], check=True, capture_output=True
)
assert 0 < segscore.load("run.counts").scores().miou < 1
assert len(segscore.preset("cityscapes", truth="raw")) == 19
print(f"The wheel holds all {len(wanted)} files, and runs.")
