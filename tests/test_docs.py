"""The examples of the README and the docs run as they stand, and the links lead somewhere."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.needs import need

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def examples(page):
    # tests/integrations checks the results of training.md. gpu.md needs a GPU.
    marks = {"training.md": None, "gpu.md": [pytest.mark.gpu]}.get(page.name, [])
    if page.parent.name == "guides":  # test_guides.py makes their files.
        return []
    return (
        [pytest.param(page, id=page.name, marks=marks)]
        if marks is not None and blocks(page, "python")
        else []
    )


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = (
        command.replace("segscore", "python -m segscore", 1)
        if not shutil.which("segscore", path=path)
        else command
    )
    return subprocess.run(
        command, shell=True, env={**os.environ, "PATH": path}, check=True, capture_output=True
    )


@pytest.mark.parametrize("page", [example for page in PAGES for example in examples(page)])
def test_python_examples(page, tmp_path, monkeypatch):
    code = "\n".join(blocks(page, "python"))
    for library in {"torch", "matplotlib"} & set(re.findall(r"\w+", code.replace(".plot(", " matplotlib "))):
        need(library)
    monkeypatch.chdir(tmp_path)
    if "demo/" in code:
        shell("segscore demo --keep demo")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, page.name, "exec"), {})
    for promised in re.findall(r"# prints (.*)", code):
        assert promised in printed.getvalue()


def test_shell_examples_on_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell("segscore demo --keep demo")
    lines = {line: None for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()}
    runnable = [
        line for line in lines if re.match(r"segscore (demo --save|eval demo/|report run\.|presets)", line)
    ]
    assert len(runnable) >= 3
    for line in runnable:
        assert b"mIoU" in shell(line).stdout or "presets" in line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
