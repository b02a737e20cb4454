"""`segscore eval` as a whole process, against the scripts that a user would write."""

import io
import json
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.file_sets import CITYSCAPES, file_set
from bench.pooled import without_samples
from segscore.files.aligning.windows import plan_tasks
from segscore.files.formats import png
from segscore.files.formats.image import Buffer
from segscore.files.options import check_options
from segscore.files.pairing.pairs import find_pairs
from segscore.files.running.counting import count_portions
from segscore.files.synthetic import scene
from tests.helpers.signals import interruptible

PLAIN = ["--classes", "19", "--ignore", "255"]
ALIGNED = ["--align", "truth", "--threads", "64"]
POOL = "script in a process pool"
# `ru_maxrss` would include the process that started this one.
WITH_PEAK = """
import sys, segscore.cli
try:
    segscore.cli.app(sys.argv[1:])
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


@pytest.fixture
def folders(request):
    return partial(file_set, request.config.cache.mkdir("file_sets"))


def run(*arguments):
    return json.loads(subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE).stdout)


def ours(sides, options):
    return partial(run, "-m", "segscore", "eval", *sides, *options, "--json", "-")


def script(name, sides):
    return partial(run, str(Path(__file__).with_name("file_scripts.py")), name, *sides)


def same_matrix(mine, theirs):
    return mine["matrix"] == theirs["matrix"]


WORKLOADS = {
    "pillow": ("500 PNG pairs of 2048x1024, written by Pillow", "png", PLAIN, 5),
    "opencv": ("500 PNG pairs of 2048x1024, written by OpenCV", "png", PLAIN, 5),
    "rgb": ("500 PNG pairs, RGB predictions", "rgb", ["--preset", "cityscapes", "--truth-ids", "index"], 8),
    "small": ("20,000 PNG pairs of 128x128", "png", PLAIN, 3),
    "geotiff": ("100 GeoTIFF pairs of 2048x1024", "geotiff", PLAIN, 2.5),
    "small-geotiff": ("1,000 GeoTIFF pairs of 256x256", "geotiff", PLAIN, 2.5),
    "many-geotiff": ("1,000 GeoTIFF pairs of 2048x1024", "geotiff", PLAIN, 2.5),
    "many-small-geotiff": ("10,000 GeoTIFF pairs of 256x256", "geotiff", PLAIN, 2.5),
    "large-geotiff": ("one GeoTIFF pair of 40,000x40,000", "large_geotiff", PLAIN, 1),
    "nifti": ("16 NIfTI pairs of 512x512x200", "nifti", PLAIN, 1),
    "nrrd": ("16 NRRD pairs of 512x512x200", "itk", PLAIN, 2),
    "mha": ("16 MHA pairs of 512x512x200", "itk", PLAIN, 2),
    "npz": ("3,000 .npz pairs of 200x200x16", "npz", PLAIN, 2),
    "pgm": ("200 PGM pairs of 2048x1024", "png", PLAIN, 2),
    "pbm": ("500 PBM pairs of 2048x1024", "png", ["--classes", "19"], 2),
    "bin": ("6,019 .bin pairs of 34,720 points", "points", PLAIN, 2),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_folders(race, folders, name):
    title, rival, options, target = WORKLOADS[name]
    sides = folders(name)
    rivals = {POOL: script(rival, sides)}
    race(title, ours(sides, options), rivals, targets={POOL: target}, agree=same_matrix, rounds=3, warm=False)


def test_cityscapes_scripts(race, folders):
    def agree(mine, theirs):
        groups = mine["groups"]
        classes = [theirs["classScores"][name] for name in CITYSCAPES.names]
        categories = [theirs["categoryScores"][name] for name in CITYSCAPES.groups]
        return np.allclose(mine["iou"] + groups["iou"], classes + categories, rtol=0, atol=1e-12)

    sides = folders("raw")
    race(
        "500 PNG pairs of 2048x1024, Cityscapes ids",
        ours(sides, ["--preset", "cityscapes", "--pred-ids", "raw"]),
        {"cityscapesScripts": script("cityscapes_scripts", sides)},
        targets={"cityscapesScripts": 20},
        agree=agree,
        rounds=3,
        warm=False,
    )


@pytest.mark.parametrize("kind", ["grey scene", "grey noise", "RGB noise", "grey noise of 19 labels"])
def test_decoding(race, kind):
    rng = np.random.default_rng(0)
    shape = (1024, 2048, 3) if "RGB" in kind else (1024, 2048)
    pixels = (
        scene()[1] if "scene" in kind else rng.integers(19 if "19" in kind else 256, size=shape, dtype="u1")
    )
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    data, buffer = file.getvalue(), Buffer()
    race(
        f"decoding one PNG of 2048x1024, {kind}",
        lambda: png.read(data, buffer).values,
        {"Pillow": lambda: np.asarray(Image.open(io.BytesIO(data)))},
        targets={"Pillow": 1},
        agree=np.array_equal,
        rounds=5,
    )


def test_counts_per_sample(race, folders):
    """Start-up is left out, which makes the share of the per-sample counts larger than in a whole run."""
    rules = check_options(classes=19, ignore=255)
    tasks = plan_tasks(
        find_pairs(rules, dict(zip(("truth", "pred"), folders("pillow"), strict=True))).pairs, rules
    )

    def counted():
        return count_portions(rules, [tasks]).windows.state.table.read()[0]

    def pooled_only():
        with without_samples(19):
            return counted()

    name, rival = "reading and counting 500 PNG pairs per sample, one thread", "pooled counts only"
    race(name, counted, {rival: pooled_only}, targets={rival: 1 / 1.1}, agree=np.array_equal, rounds=5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("name", "title", "options", "limit"),
    [
        ("pillow-50", "50 PNG pairs", [], None),
        ("pillow", "500 PNG pairs", [], None),
        ("large-geotiff", "one GeoTIFF pair of 40,000x40,000", [], 500),
        ("large-geotiff", "one GeoTIFF pair of 40,000x40,000, --threads 64", ["--threads", "64"], 500),
        ("large-shifted", "aligning 40,000x40,000 of another resolution, --threads 64", ALIGNED, 500),
        ("large-projected", "aligning 40,000x40,000 in another CRS, --threads 64", ALIGNED, 500),
    ],
)
def test_memory(note, folders, name, title, options, limit):
    command = [sys.executable, "-c", WITH_PEAK, "eval", *folders(name), *PLAIN, *options]
    kibibytes = int(subprocess.run(command, check=True, capture_output=True).stderr.split()[-1])
    note(f"peak memory, {title}", kibibytes * 1024 / 1e6, "MB", at_most=limit)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@interruptible()
def test_ctrl_c(note, folders):
    """While importing Numba, on threads, in processes, and inside GDAL."""
    waits = []
    for name, delay in (("rgb", 0.2), ("rgb", 0.45), ("small", 0.8), ("large-geotiff", 0.6), ("nifti", 0.5)):
        command = [sys.executable, "-m", "segscore", "eval", *folders(name), *WORKLOADS[name][2]]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(delay)
            process.send_signal(signal.SIGINT)
            started = time.perf_counter()
            if process.wait():  # A faster machine may have finished already.
                waits.append(time.perf_counter() - started)
    note(f"from Ctrl-C to exit, the worst of {len(waits)} runs", max(waits), "s", at_most=1)
