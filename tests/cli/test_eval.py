"""The command line, as a user types it."""

import inspect
import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import segscore
from segscore.cli import evaluate as commands
from segscore.files.synthetic import scene
from tests.helpers.masks import save
from tests.helpers.signals import interruptible

SEGSCORE = [sys.executable, "-m", "segscore"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@pytest.fixture
def pair(sides):
    save(sides["truth"] / "a.png", [0, 0, 1, 254, 255])
    save(sides["pred"] / "a.png", [0, 1, 1, 0, 0])
    return sides["truth"], sides["pred"]


def test_the_demo_is_an_eval_of_the_files_that_it_keeps(cli, tmp_path):
    result = cli("demo", "--keep", tmp_path / "my demo")
    assert result.code == 0
    assert all(title in result.out for title in ("mIoU", "Boundary IoU", "HD95"))
    assert cli(*shlex.split(result.err.partition("segscore ")[2])).out == result.out
    assert cli("demo").out == cli("demo", "--keep", tmp_path / "my demo").out == result.out


def test_the_demo_overwrites_nothing(cli, tmp_path):
    mine = save(tmp_path / "pred/scene_00.png", [1]).read_bytes()
    assert "give --keep a new folder" in cli("demo", "--keep", tmp_path).err
    assert (tmp_path / "pred/scene_00.png").read_bytes() == mine


@pytest.mark.parametrize("ignore", [("--ignore", 254, "--ignore", 255), ("--ignore", "254, 255,-1")])
def test_json_alone_on_standard_output(cli, pair, ignore):
    result = cli("eval", *pair, "--classes", 'sky, "cloud, thin"', *ignore, "--json", "-")
    assert (result.code, result.err) == (0, "")
    assert (json.loads(result.out)["classes"], json.loads(result.out)["matrix"]) == (
        ["sky", "cloud, thin"],
        [[1, 1], [0, 1]],
    )


def test_every_input_option_is_a_keyword_of_evaluate():
    options = {each.name for each in commands.evaluate.params} - (
        set(vars(commands.Outputs())) - {"scores", "mean_over", "title"}
    )
    assert options == set(inspect.signature(segscore.evaluate).parameters) - {"measures"}


def test_each_option_reaches_the_run(cli, tmp_path):
    save(tmp_path / "a_t.png", [0, 9, 9, 7, 9, 0])
    save(tmp_path / "b_t.png", [0])
    save(tmp_path / "a_p.png", [30, 200, 99])
    save(tmp_path / "a_m.png", [1, 1, 1, 1, 1, 0])
    (tmp_path / "val.txt").write_text("a")
    options = (
        "--binary --ignore 7 --nodata 99 --threshold 127 --truth-threshold 5 --resize nearest --threads 1"
    )
    options += " --truth-suffix _t --pred-suffix _p --mask-suffix _m --absent one --json -"
    files = "--mask", tmp_path, "--list", tmp_path / "val.txt", "--html", tmp_path / "page.html"
    found = json.loads(cli("eval", tmp_path, tmp_path, *options.split(), *files).out)
    assert (found["matrix"], found["missed"], found["absent"]) == ([[1, 0], [1, 1]], [0, 1], "one")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes 2", "holds the values 254, 255"),
        ("--classes road", "two or more names"),
        ("--classes 10,20", "--labels"),
        ("--classes 0", "from 1 to 4,096"),
        ("--classes 2 --ignore void", "no class is named 'void'"),
        ("--classes 2 --mean-over sky", "no class is named 'sky'"),
        ("--labels missing.toml", "missing.toml: No such file"),
        ("--classes 2 --list missing.txt", "missing.txt: No such file"),
        ("--classes 2 --ignore 0,1,254,255", "no pixel was scored"),
    ],
)
def test_bad_input_is_a_message(cli, pair, options, message):
    result = cli("eval", *pair, *options.split())
    assert (result.code, result.out) == (1, "")
    assert result.err.startswith("Error: ")
    assert message in result.err


def test_an_output_never_replaces_an_input(cli, pair):
    result = cli("eval", *pair, "--classes", 256, "--json", pair[0] / "a.png")
    assert (result.code, "would overwrite the input" in result.err) == (1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="no file can have such a name")
def test_names_cannot_steer_the_terminal(cli, pair):
    save(pair[1] / "\x1b[2J[red].png", [0])
    save(pair[0] / "\x1b[2J[red].png", [9])
    assert r"\x1b[2J[red].png holds" in cli("eval", *pair, "--classes", 2).err


def test_notes_on_counts_that_look_misread(cli, tmp_path):
    pred = np.arange(400).reshape(20, 20) % 5
    files = save(tmp_path / "a.npy", pred + 1), save(tmp_path / "b.npy", pred)
    assert "shifted by one" in cli("eval", *files, "--classes", 6).err
    said = cli("eval", *files, "--binary", "--truth-threshold", 2, "--threshold", 127).err
    assert said == "Note: no value lies above --threshold 127, which is in stored units\n"


def test_help_loads_no_numba():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *SEGSCORE[1:], "eval", "--help"], capture_output=True
    )
    assert b"Usage" in run.stdout
    assert b"numba" not in run.stderr


@posix
@interruptible()
def test_a_terminal_gets_a_bar_and_ctrl_c_leaves_no_output(tmp_path):
    mask = save(tmp_path / "masks/0.png", np.tile(scene()[1], (4, 2)))
    for k in range(1, 3000):
        (mask.parent / f"{k}.png").hardlink_to(mask)
    outputs = ["--json", tmp_path / "a.json", "--save", tmp_path / "a.counts"]
    arguments = [*SEGSCORE, "eval", mask.parent, mask.parent, "--classes", "19", "--threads", "2", *outputs]
    screen, terminal = os.openpty()
    with subprocess.Popen(arguments, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while b"/3000" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        started = time.monotonic()
        status = process.wait()
    os.close(screen)
    assert status == 130
    assert time.monotonic() - started < 5  # Generous, for a busy machine; the whole run takes far longer.
    assert [path.name for path in tmp_path.iterdir()] == ["masks"]


@pytest.mark.parametrize(
    "twice", ["--threshold 1 --threshold 2", "--classes=3", "--absent zero --absent=one"]
)
def test_an_option_with_two_values(cli, pair, twice):
    result = cli("eval", *pair, "--classes", 2, *twice.split())
    assert (result.code, "is given twice" in result.err) == (1, True)
    assert cli("eval", *pair, "--classes", 256, "--classes=256").code == 0


@pytest.mark.parametrize(
    "words", [["--csv", "--no-background"], ["--title", "--absent=one"], ["--errors", ""], ["--json="]]
)
def test_an_option_whose_value_was_left_out(cli, pair, words, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    result = cli("eval", *pair, "--classes", 256, *words)
    assert (result.code, "needs a value" in result.err, list(empty.iterdir())) == (2, True, [])
    assert cli("eval", *pair, "--classes", 256, "--title=--csv", "--pred-suffix", "").code == 0


@posix
def test_closed_standard_streams(pair, tmp_path):
    def run(redirection, *options):
        line = shlex.join([*SEGSCORE, "eval", *map(str, (*pair, *options))])
        return subprocess.run(f"{line} {redirection}", shell=True, capture_output=True, text=True)

    assert (
        run(">&-", "--classes", 256).stderr
        == "Error: standard output is closed, so the scores have nowhere to go\n"
    )
    assert run(">&-", "--classes", 256, "--save", tmp_path / "run").returncode == 0
    assert segscore.load(tmp_path / "run").matrix.sum() == 5
    failed = run("2>&-", "--classes", 2, "--json", "-")
    assert (failed.returncode, failed.stdout) == (1, "")
