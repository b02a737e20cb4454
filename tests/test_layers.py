"""The order of imports, and the size of the folders."""

import ast
import re
from pathlib import Path

import segscore

SOURCE = Path(segscore.__file__).parent
# Each imports only those before it. docs/architecture.md has the same list.
LAYERS = [
    *("support", "simd", "labels", "backends", "storage", "report", "scoring", "measures"),
    *("class_accumulator", "confusion", "multilabel", "curves", "calibration", "loading"),
    *("old_pickles", "files", "__init__", "compat", "integrations", "cli", "__main__"),
]


def imports():
    """(file, its layer, the module that it imports), also from inside functions."""
    for path in SOURCE.rglob("*.py"):
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, path
                yield from ((path, layer, f"{node.module}.{each.name}") for each in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, layer, each.name) for each in node.names)


def test_each_layer_imports_only_earlier_ones():
    assert {path.stem for path in SOURCE.iterdir() if path.suffix == ".py" or path.is_dir()} - {
        "__pycache__"
    } == set(LAYERS)
    upwards = []
    for path, layer, module in imports():
        if module.split(".")[0] == "segscore":
            imported = [*module.split("."), "__init__"][1]
            if LAYERS.index(imported if imported in LAYERS else "__init__") > LAYERS.index(layer):
                upwards.append((path, module))
    assert upwards == []


def test_only_the_dispatcher_and_samples_reach_into_a_back_end():
    inside = ("segscore.backends.cpu", "segscore.backends.cuda")
    assert {layer for _, layer, module in imports() if module.startswith(inside)} == {"backends"}


def test_only_simd_imports_numba():
    assert {layer for _, layer, module in imports() if module.startswith(("numba", "llvmlite"))} == {"simd"}


def test_no_folder_has_more_than_twelve_modules():
    sizes = {path.parent: len(list(path.parent.glob("*.py"))) - 1 for path in SOURCE.rglob("__init__.py")}
    assert {folder: size for folder, size in sizes.items() if size > 12} == {}


def test_the_architecture_page_lists_the_layers_in_order():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    listed = re.findall(
        r"^\| `(\w+)(?:/|\.py)` \|", page.split("## Layout")[1].split("\n## ")[0], re.MULTILINE
    )
    assert listed == [layer for layer in LAYERS if not layer.startswith("__")]
