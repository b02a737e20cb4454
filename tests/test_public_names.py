"""What `dir`, `help` and a type checker show of the public interface."""

import doctest
import inspect
import pickle
import pickletools
import pydoc
import re
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore.compat import StreamSegMetrics, keras
from segscore.measures import Boundary, Surface, Volume
from segscore.scoring.catalogue import CATALOGUE, OF_MATRIX, PER_CLASS
from tests.helpers.needs import need
from tests.helpers.runs import PRED, TRUTH

MODULES = [
    *(
        "segscore",
        "segscore.measures",
        "segscore.compat",
        "segscore.compat.keras",
        "segscore.compat.monai",
        "segscore.compat.paddleseg",
    ),
    *(f"segscore.integrations.{name}" for name in ("distributed", "huggingface", "torchmetrics")),
]
# Users get these from a function, and never make one.
RESULTS = {"Array", "ClassChange", "Comparison", "Table"} | {
    name for name in segscore.__all__ if name.endswith("Scores")
}
MEASURES = "".join(
    (Path(__file__).parents[1] / f"docs/{page}.md").read_text("utf-8") for page in ("measures", "objects")
)
REFERENCE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")


def members(kind):
    """The public methods and properties that a class of ours has from us."""
    ours = [base for base in kind.__mro__[::-1] if base.__module__.startswith("segscore")]
    found = {name: member for base in ours for name, member in vars(base).items() if name[0] != "_"}
    kinds = property, cached_property, classmethod, staticmethod
    return {n: m for n, m in found.items() if inspect.isfunction(m) or isinstance(m, kinds)}


def documented(module):
    """Each public class, function and method, by name."""
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            continue
        yield name, thing
        for member, each in members(thing).items() if inspect.isclass(thing) else ():
            if not isinstance(each, property | cached_property):
                yield f"{name}.{member}", getattr(thing, member)


def section(text, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", text, re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


@pytest.fixture(params=MODULES)
def module(request):
    return need(request.param)


@pytest.mark.parametrize("package", [segscore, segscore.measures, segscore.compat])
def test_dir_shows_the_public_names_alone(package):
    assert [name for name in dir(package) if not name.startswith("__")] == sorted(package.__all__)


def test_docstrings_have_parameters_results_and_examples(module):
    for name, thing in documented(module):
        text = inspect.getdoc(thing)
        assert ">>> " in section(text, "Examples"), name
        if name in RESULTS:
            continue
        signature = inspect.signature(thing)
        lines = re.findall(r"^(\S.*?)(?: :.*)?$", section(text, "Parameters"), re.MULTILINE)
        described = {word.strip("* \\") for line in lines for word in line.split(",")}
        assert described == set(signature.parameters) - {"self"}, name
        if not inspect.isclass(thing) and signature.return_annotation not in (None, "None"):
            assert (
                section(text, "Returns") or section(text, "Yields") or "Iterator[None]" in str(signature)
            ), name


def test_functions_that_raise_say_so(module):
    for name, thing in documented(module):
        if inspect.isroutine(thing) and re.search(r"^\s+raise \w", inspect.getsource(thing), re.MULTILINE):
            assert section(inspect.getdoc(thing), "Raises"), name


def test_the_examples_run(module):
    """pytest passes over the methods of a class that belongs to another module than they do."""
    pyplot, runner = need("matplotlib.pyplot"), doctest.DocTestRunner()
    for name, thing in documented(module):
        text = inspect.getdoc(thing)
        runner.run(doctest.DocTestParser().get_doctest(text, dict(vars(module)), name, name, 0))
    pyplot.close("all")
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_properties_are_documented_and_typed(module):
    for kind in filter(inspect.isclass, (getattr(module, name) for name in module.__all__)):
        for name, member in members(kind).items() if kind is not segscore.Array else ():
            function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(kind, name)
            assert inspect.getdoc(member), name
            assert not re.search(
                r"\bAny", re.sub(r"dict\[.*", "", str(function.__annotations__["return"]))
            ), name


@pytest.mark.parametrize("name", CATALOGUE)
def test_help_shows_each_formula(name):
    score = CATALOGUE[name]
    kinds = [segscore.Scores] * (name in OF_MATRIX) + [segscore.SampleScores] * (name in PER_CLASS)
    assert len(score.definition) > 8
    for kind in kinds:
        for page in (pydoc.plain(pydoc.render_doc(kind)), pydoc.plain(pydoc.render_doc(getattr(kind, name)))):
            assert score.definition in " ".join(page.replace("|  ", "").split())


def test_the_reference_has_a_row_for_every_public_name():
    def rows(heading):
        text = REFERENCE.split(heading + "\n")[1].split("\n## ")[0]
        return set(
            re.findall(r"`(?:Scores\.|segscore\.)?(\w+)", " ".join(re.findall(r"^\|.*", text, re.MULTILINE)))
        )

    first_cells = " ".join(re.findall(r"^\|[^|]*", REFERENCE.split("\n## ")[0], re.MULTILINE))
    assert set(segscore.__all__) <= set(re.findall(r"`(?:segscore\.)?(\w+)", first_cells))
    assert set(members(segscore.ConfusionMatrix)) <= rows("## ConfusionMatrix")
    assert set(inspect.signature(segscore.ConfusionMatrix.update).parameters) - {"self"} <= rows("### update")
    assert set(members(segscore.Scores)) <= rows("## Scores")
    first_cells = " ".join(re.findall(r"^\|[^|]*", MEASURES, re.MULTILINE))
    assert set(PER_CLASS) - set(OF_MATRIX) <= set(re.findall(r"`(\w+)", first_cells))


def test_pickles_hold_public_names_alone():
    labels = segscore.Labels(5, groups={"low": [0, 1]}, mean_over=[1, 2])
    run = segscore.ConfusionMatrix(labels, measures=[each() for each in (Volume, Surface, Boundary)])
    run.update(truth=TRUTH, pred=PRED, ids=["a", "b", "c"], spacing=(1, 2))
    stream, metric = StreamSegMetrics(5), keras.MeanIoU(5)
    stream.update(TRUTH, PRED)
    metric.update_state(TRUTH, PRED)
    ps, scores = run.sample_scores("one"), run.scores("zero", [0, 4])
    reads = {
        labels: lambda each: each,
        run: lambda each: str(each.sample_scores()),
        run.measures[0]: lambda each: each,
        scores: lambda each: each.to_dict(),
        scores.groups: lambda each: (each.iou, each.miou),
        ps: lambda each: (str(each), each.truth_volume),
        ps.groups: str,
        stream: lambda each: each.get_results(),
        metric: lambda each: each.total_cm,
    }
    comparison = segscore.compare(run, run)
    for thing, read in [*reads.items(), (comparison, str)]:
        data = pickle.dumps(thing, protocol=2)
        names = [argument.split() for code, argument, _ in pickletools.genops(data) if code.name == "GLOBAL"]
        ours = [(where, name) for where, name in names if where.startswith("segscore")]
        assert ours
        assert all(where in MODULES and name in sys.modules[where].__all__ for where, name in ours), ours
        np.testing.assert_equal(read(pickle.loads(data)), read(thing))


def test_a_type_checker_sees_the_results(tmp_path):
    program = tmp_path / "program.py"
    expressions = {
        "cm.matrix": "Array",
        "cm.scores().iou": "Array",
        "cm.scores().groups.dice": "Array",
        "cm.scores().miou": "float",
        "cm.sample_scores().truth_volume": "Array",
        "(cm + cm).to_host()": "ConfusionMatrix",
    }
    lines = [
        "import segscore",
        "cm = segscore.ConfusionMatrix(2)",
        *map("reveal_type({})".format, expressions),
    ]
    program.write_text("\n".join([*lines, "cm.scores().iuo"]))
    arguments = [str(program), "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    report = need("mypy.api").run(arguments)[0]
    assert re.findall(r'Revealed type is "(?:[\w.]*\.)?(\w+)"', report) == list(expressions.values())
    assert 'has no attribute "iuo"' in report
