"""The file of saved counts. format-1.counts was written by the first release, and must never be rewritten."""

import io
import json
import os
import pickle
import stat
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore import Labels
from segscore.storage import save_and_load
from tests.helpers.contents import snapshot
from tests.helpers.runs import AWKWARD, PRED, TRUTH, counted

FORMAT_1 = Path(__file__).with_name("old_files") / "format-1.counts"
LABELS = Labels(
    ["road", "café", "car", "bus", "sky"],
    ignore=[-1, 255],
    truth_map={10: 0, 11: 1, 12: 2, 13: 3, 14: 4, 0: None},
    groups={"vehicle": [2, 3], "ground": [0, 1]},
    colors={(128, 64, 128): 0, (0, 0, 142): 2, (0, 0, 70): 2, (0, 0, 0): None},
    absent="zero",
    preset="example",
)


def example():
    pred = PRED.copy()
    pred[0, 0, 0] = 255
    return counted(LABELS, TRUTH + 10, pred, ["a", 7, "dir/ü"])


def same(a, b):
    np.testing.assert_equal(tuple(snapshot(a))[1:], tuple(snapshot(b))[1:])
    assert a.labels == b.labels
    assert a.matrix.dtype == b.matrix.dtype


def rewritten(path, **changes):
    """The fixture with other members, or with a function applied to its manifest."""
    with zipfile.ZipFile(FORMAT_1) as source:
        members = {name: source.read(name) for name in source.namelist()}
    manifest = json.loads(members["segscore.json"])
    changes.pop("manifest", len)(manifest)
    members["segscore.json"] = json.dumps(manifest)
    members |= {f"{name}.npy": content for name, content in changes.items()}
    with zipfile.ZipFile(path, "w") as target:
        for name, content in members.items():
            if content is not None:
                target.writestr(name, content)
    return path


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_format_1_still_opens():
    counts = segscore.load(FORMAT_1)
    same(counts, example())
    assert counts.matrix.tolist()[:3] == [[7, 2, 0, 0, 0], [0, 5, 1, 1, 0], [1, 0, 6, 0, 0]]
    assert counts.scores("skip").miou == pytest.approx(0.485480, abs=5e-7)
    assert counts.sample_scores().groups.dice[2].tolist() == [10 / 11, 0.8]


def test_what_is_written_is_still_format_1(tmp_path):
    example().save(tmp_path / "run")
    with np.load(tmp_path / "run") as new, np.load(FORMAT_1) as old:
        assert json.loads(new["segscore.json"]) == json.loads(old["segscore.json"])
        assert sorted(new) == sorted(old) == ["matrix", "missed", "samples", "segscore.json"]
        for name in ("matrix", "missed", "samples"):
            np.testing.assert_array_equal(new[name], old[name], strict=True)


def test_every_argument_of_labels_is_stored():
    assert {
        *save_and_load._PLAIN_FIELDS,
        *save_and_load._PAIR_FIELDS,
        *save_and_load._OPTIONAL_FIELDS,
    } == set(LABELS.arguments())


@pytest.mark.parametrize(
    "make",
    [
        example,
        lambda: segscore.ConfusionMatrix(3),
        lambda: counted(ids=None),
        lambda: counted() + counted(ids=None),
        lambda: counted(weights=0.1),
        lambda: counted(weights=2**55 + 1),
        lambda: counted(AWKWARD, ids=["\udcff", 10**30, ""]),
    ],
)
def test_round_trip(tmp_path, make):
    make().save(str(tmp_path / "run"))
    same(segscore.load(str(tmp_path / "run")), make())
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_counts_from_any_back_end_load_as_numpy_and_count_on(backend, tmp_path):
    backend.count(5, ignore=255, truth=TRUTH, pred=PRED, ids=list("abc")).save(tmp_path / "run")
    counts = segscore.load(tmp_path / "run")
    counts.update(truth=TRUTH, pred=PRED, ids=list("def"))
    assert type(counts.matrix) is np.ndarray
    same(counts, counted() + counted(ids="def"))


def test_the_order_of_groups_is_the_files_own(tmp_path):
    groups = {"x": [0], "y": [1, 2]}
    counted(Labels(5, groups=groups)).save(tmp_path / "run")
    other = counted(Labels(5, groups=dict(reversed(groups.items())))).sample_scores().groups
    loaded = segscore.load(tmp_path / "run").sample_scores().groups
    assert (loaded.names, other.names) == (("x", "y"), ("y", "x"))
    np.testing.assert_equal(loaded.iou, other.iou[:, ::-1])


def test_different_labels_are_not_merged():
    with pytest.raises(ValueError, match=r"different labels.*ignore: \(-1, 255\) against \(\)"):
        segscore.load(FORMAT_1) + segscore.ConfusionMatrix(LABELS.replace(ignore=()))


def test_any_damage_is_an_error_that_names_the_file_or_is_harmless(tmp_path):
    data, path, refused = FORMAT_1.read_bytes(), tmp_path / "hurt.counts", []
    flipped = (data[:k] + bytes([data[k] ^ (1 << k % 8)]) + data[k + 1 :] for k in range(len(data)))
    for content in [*flipped, *(data[:k] for k in range(0, len(data), 7))]:
        path.write_bytes(content)
        try:
            counts = segscore.load(path)
        except ValueError as error:
            refused.append(str(error))
        else:
            same(counts, example())
    assert len(refused) > len(data) / 2
    assert all(message.startswith(f"{path} is ") for message in refused)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"manifest": lambda m: m.update(version=3, labels=0)}, "is in format 3.*upgrade"),
        ({"manifest": lambda m: m.update(version="1")}, "damaged.*numbered '1'"),
        ({"manifest": lambda m: m.update(format="other")}, "not a file of segscore counts"),
        ({"manifest": lambda m: m["labels"].pop("ignore")}, "'ignore' is missing"),
        ({"manifest": lambda m: m["labels"].update(names=["a"] * 5)}, "damaged.*repeat"),
        ({"manifest": lambda m: m["samples"].update(ids=[1, 1, 2])}, "occurs twice"),
        ({"manifest": lambda m: m["samples"].update(ids=[1, [], 2])}, "malformed"),
        ({"missed": None}, "'missed.npy' is missing"),
        ({"missed": npy(np.array([{}] * 5))}, "holds object"),
        ({"missed": npy(np.full(5, -1))}, "negative"),
        ({"missed": npy(np.full(5, np.nan))}, "NaN"),
        ({"missed": npy(np.zeros(5)).replace(b"}", b"(")}, "damaged"),
        ({"missed": npy(np.zeros(5)) + b"x"}, "longer"),
        ({"missed": npy(np.zeros(5)).replace(b"(5,), }" + b" " * 12, b"(5000000000000,), }")}, "of shape"),
    ],
)
def test_a_file_that_breaks_the_format(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        segscore.load(rewritten(tmp_path / "run", **changes))


def test_unknown_keys_and_members_are_passed_over(tmp_path):
    path = rewritten(tmp_path / "run", manifest=lambda m: m.update(note="x"), extra=npy([1]))
    same(segscore.load(path), example())


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", matrix=np.eye(2))
    contents = {"empty": b"", "scores.json": b'{"miou": 1}', "pickled": pickle.dumps(counted())}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} is .*not a file of segscore counts"):
            segscore.load(path)
    with pytest.raises(FileNotFoundError, match="nothing"):
        segscore.load(tmp_path / "nothing")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_the_old_file_alone(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    (tmp_path / "run").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        counted().save(tmp_path / "run")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("run", b"old")]


@pytest.mark.skipif(sys.platform == "win32", reason="links, modes and pipes")
def test_links_modes_and_pipes_are_kept(tmp_path):
    real, link, pipe, received = (
        tmp_path / "real",
        tmp_path / "link",
        tmp_path / "pipe",
        tmp_path / "received",
    )
    real.touch(0o600)
    link.symlink_to(real)
    counted().save(link)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o600)
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.write_bytes(pipe.read_bytes()), daemon=True)
    reader.start()
    counted().save(pipe)
    reader.join(30)
    assert pipe.is_fifo()
    same(segscore.load(received), segscore.load(real))


def test_reading_saved_counts_needs_no_compiler():
    code = "import sys, segscore; segscore.load(sys.argv[1]).interval(); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, FORMAT_1], text=True) == "False\n"
