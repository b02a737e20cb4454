"""Compiling: its lock, its disk cache, and what it does without Numba's private names."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import segscore
from segscore.simd import jit
from tests.test_confusion import python

SCORE = "import segscore; print(segscore.score(truth=[0, 1], pred=[0, 0], classes=2).miou)"


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped"])
def test_a_damaged_kernel_cache_is_made_again(tmp_path, damage):
    python(SCORE, NUMBA_CACHE_DIR=str(tmp_path))
    for file in tmp_path.rglob("*.nb?" if damage == "emptied" else "*.nbc"):
        data = file.read_bytes()
        flipped = data[:400] + bytes(byte ^ 0x55 for byte in data[400:1400]) + data[1400:]
        file.write_bytes({"emptied": b"", "cut": data[: len(data) // 2], "flipped": flipped}[damage])
    assert python(SCORE, NUMBA_CACHE_DIR=str(tmp_path)) == "0.25\n"
    written = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nb?")}
    assert python(SCORE, NUMBA_CACHE_DIR=str(tmp_path)) == "0.25\n"
    assert written == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nb?")} != {}


def test_eight_processes_share_a_cold_cache_on_a_cpu_without_avx(tmp_path):
    code = """if True:
        import numpy, segscore
        labels = numpy.tile(numpy.array([100, 200, 3], "u1"), 999).astype("{}")
        print(segscore.score(truth=labels, pred=labels, classes=201).support.nonzero()[0])"""
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    with ThreadPoolExecutor(8) as pool:
        for _ in ("cold", "warm"):
            printed = pool.map(
                lambda dtype: python(code.format(dtype), **environment), ["u1", "i2", "u2", "f4"] * 2
            )
            assert set(printed) == {"[  3 100 200]\n"}
    assert list(tmp_path.rglob("*.nbc"))


def test_a_second_process_compiles_nothing(tmp_path):
    code = """if True:
        import numpy, segscore
        truth, logits = numpy.ones((1, 3), "u1"), numpy.ones((1, 2, 3), "f4")
        for counts in segscore.Curves(2), segscore.Calibration(2):
            counts.update(truth=truth, logits=logits)
        segscore.score(truth=truth[None], logits=logits[:, :, None, :2], classes=2, resize="bilinear")"""
    python(code, NUMBA_CACHE_DIR=str(tmp_path))
    written = set(tmp_path.rglob("*.nbc"))
    python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert written == set(tmp_path.rglob("*.nbc")) != set()


def test_counts_can_be_read_while_a_kernel_compiles(monkeypatch):
    counts = segscore.ConfusionMatrix(2)
    counts.update(truth=[0, 1], pred=[0, 1])
    compiling, was_read = threading.Event(), threading.Event()
    quick_entry = jit._quick_entry

    def held_up(*arguments):
        compiling.set()
        assert was_read.wait(30), "the read waited for the compiler"
        return quick_entry(*arguments)

    def double(number):
        return 2 * number

    monkeypatch.setattr(jit, "_quick_entry", held_up)
    with ThreadPoolExecutor(1) as pool:
        kernel = pool.submit(jit.entry, double)
        assert compiling.wait(30)
        assert counts.matrix.sum() == 2
        was_read.set()
        assert kernel.result()(21) == 42


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_child_that_is_forked_while_a_kernel_compiles_can_compile(tmp_path):
    code = """if True:
        import os, signal, threading, time, numpy, segscore
        from segscore.simd import jit
        compiling, quick_entry = threading.Event(), jit._quick_entry
        jit._quick_entry = lambda *given: compiling.set() or time.sleep(0.2) or quick_entry(*given)
        score = lambda dtype: segscore.score(truth=numpy.ones(2, dtype), pred=[1, 1], classes=2).miou
        threading.Thread(target=score, args=["i8"]).start()
        compiling.wait()
        if not os.fork():
            signal.alarm(100)
            found = []
            other = threading.Thread(target=lambda: found.append(score("i2")))
            other.start(), other.join()
            os._exit(found != [1])
        print(os.wait()[1])"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "0\n"


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("simd/vectors.py", True),
        ("backends/cpu/blocks.py", True),
        ("backends/cpu/sources/elements.py", True),
        ("backends/errors/overflow.py", True),
        ("support/hash_table.py", True),
        ("files/decoding/colors.py", True),
        ("files/formats/png.py", False),
    ],
)
def test_the_fingerprint_covers_what_can_be_inlined(tmp_path, edited, changes):
    package = tmp_path / "segscore"
    shutil.copytree(Path(segscore.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    code = f"""if True:
        from segscore.files.decoding import colors
        from segscore.simd import jit
        before = jit._fingerprint(colors.__name__)
        with open({str(package / edited)!r}, "a") as file:
            file.write("# An edit.")
        jit._fingerprint.cache_clear(), jit._inlined_digest.cache_clear()
        print(jit._fingerprint(colors.__name__) != before)"""
    assert python(code, PYTHONPATH=str(tmp_path)) == f"{changes}\n"


def test_every_pattern_of_the_fingerprint_finds_files():
    patterns = jit._HELPERS + jit._CONSTANTS
    assert [pattern for pattern in patterns if not list(jit._PACKAGE.glob(pattern))] == []


KERNELS = """
from segscore.simd import jit
def twice(number):
    return 2 * number
def thrice(number):
    return 3 * number
entry, callback = jit.entry(twice), jit.callback(thrice)
"""
# Each takes one private name from segscore, and leaves Numba itself working.
WITHOUT = {
    "nothing": "",
    "_nrt": "import numba.core.cpu as cpu; real, cpu.CPUTargetOptions = cpu.CPUTargetOptions, object\n"
    "import segscore.simd.jit; cpu.CPUTargetOptions = real",
    "_load_overload": "from numba.core.caching import Cache\n"
    "load = Cache._load_overload; del Cache._load_overload\n"
    "Cache.load_overload = lambda self, signature, target: target.refresh() or load(self, signature, target)",
}


@pytest.mark.parametrize("name", WITHOUT)
def test_kernels_are_cached_with_and_without_the_private_names(tmp_path, name):
    (tmp_path / "kernels.py").write_text(KERNELS)
    code = f"""{WITHOUT[name]}
import sys
sys.path.insert(0, {str(tmp_path)!r})
from kernels import callback, entry
print(entry(5), callback.ctypes(5), len(entry.stats.cache_hits), callback.cache_hits)
print("numba.np.linalg" in sys.modules)"""
    cold, warm = (python(code, NUMBA_CACHE_DIR=str(tmp_path)).splitlines() for _ in range(2))
    assert cold == ["10 15 0 0", "True"]
    # Only the public way prepares the compiler for a kernel that it then finds in the cache.
    assert warm == ["10 15 1 1", str(name != "nothing")]
