"""Every remedy is followed on the input that raised it, as its message spells it, to the right number."""

import ast
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import segscore
from segscore.cli import main
from segscore.compat import StreamSegMetrics, keras
from segscore.support.errors import Remedy
from tests.helpers.masks import save
from tests.helpers.needs import need
from tests.helpers.runs import PRED, TRUTH, counted
from tests.remedies import (
    array_cases,
    channel_cases,
    file_cases,
    layer_and_grid_cases,
    numbering_cases,
    object_cases,
    soft_cases,
)
from tests.remedies.following import python, remedies_in

CASES = (
    channel_cases.CASES
    | file_cases.CASES
    | layer_and_grid_cases.CASES
    | numbering_cases.CASES
    | object_cases.CASES
)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, words), "--json", "-"])
    out, err = capsys.readouterr()
    return None if stop.value.code else json.loads(out), err


def flags(options):
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}")


def set_up(case):
    sides = {"truth": case.truth, "pred": case.pred}
    files = {
        side: each(side) if callable(each) else save(Path(side, "a.png"), each)
        for side, each in sides.items()
    }
    Path("FILE").write_text(case.placeholders.get("FILE", ""))
    return files, case.placeholders | {"FILE": "FILE"}


def follow_in_python(case):
    files, placeholders = set_up(case)
    followed = python(segscore.evaluate, files | case.options, placeholders)
    assert [segscore.evaluate(**each).scores("skip").miou for each in followed] == pytest.approx(case.right)


@pytest.mark.parametrize("name", CASES)
def test_files_in_python(name):
    follow_in_python(CASES[name])


@pytest.mark.parametrize(
    "name",
    [name for name, case in CASES.items() if not isinstance(case.options.get("classes"), segscore.Labels)],
)
def test_files_on_the_command_line(name, capsys):
    case = CASES[name]
    files, placeholders = set_up(case)
    result, message = command(capsys, "eval", *files.values(), *flags(case.options))
    assert result is None
    found = []
    for passed, removed in remedies_in(message):
        filled = [placeholders.get(word, word) for word in shlex.split(passed)]
        words = [",".join(word) if isinstance(word, list) else word for word in filled]
        replaced = [str(word).partition("=")[0][2:].replace("-", "_") for word in words]
        kept = {name: value for name, value in case.options.items() if name not in (*removed, *replaced)}
        result, error = command(capsys, "eval", *files.values(), *flags(kept), *words, "--absent=skip")
        assert result, error
        found.append(result["miou"])
    assert found == pytest.approx(case.right)


def follow_arrays():
    for name, (given, right) in array_cases.cases().items():
        arguments = {k: np.array(v) if isinstance(v, list) else v for k, v in {"classes": 3, **given}.items()}
        followed = python(segscore.score, arguments)
        assert [segscore.score(**each).miou for each in followed] == pytest.approx(right), name


def test_arrays():
    follow_arrays()
    soft_cases.follow()


def test_soft_files():
    channel_cases.follow()


def follow_hints(capsys):
    for preset, truth, pred, ids in (
        ("cityscapes", [7, 7, 7, 8, 11, 11, 21, 23, 24, 26], [0, 0, 0, 1, 2, 2, 8, 10, 11, 13], "raw"),
        ("loveda", [1, 2, 3, 4, 4], [1, 2, 3, 4, 4], "index"),
    ):
        run = "eval", save(Path("t.png"), truth), save(Path("p.png"), pred), "--preset", preset
        result, note = command(capsys, *run, "--pred-ids", ids)
        assert result["hint"] in note
        passed = shlex.split(remedies_in(note)[-1][0])
        assert command(capsys, *run, *passed)[0]["miou"] == 1
        scores = segscore.score(
            truth=truth, pred=pred, classes=segscore.preset(preset, truth="raw", pred=ids)
        )
        arguments = eval(f"dict({remedies_in(scores.to_dict()['hint'])[-1][0]})")
        assert segscore.score(truth=truth, pred=pred, **arguments).miou == 1
    run = "eval", save(Path("t.png"), [0, 1, 2, 255]), save(Path("p.png"), [0, 1, 2, 2]), "--classes", 256
    [(passed, _)] = remedies_in(command(capsys, *run)[1])
    assert command(capsys, *run, *shlex.split(passed))[0]["miou"] == 1


def test_hints(capsys):
    follow_hints(capsys)


def follow_runs(capsys):
    counted().save("a")
    counted(pred=TRUTH).save("model")
    counted(truth=PRED).save("south")
    counted(segscore.Labels(5, absent="zero", mean_over=[1]), ids="xyz").save("other")
    for second, right in (("south", counted(ids=None) + counted(truth=PRED, ids=None)), ("other", counted())):
        [(passed, _)] = remedies_in(command(capsys, "report", "a", second)[1])
        assert command(capsys, "report", "a", second, *shlex.split(passed))[0]["miou"] == right.scores().miou
    measured = segscore.ConfusionMatrix(
        segscore.Labels(5, mean_over=[1, 2]), measures=[segscore.measures.Volume()]
    )
    measured.update(truth=TRUTH, pred=PRED)
    measured.save("measured")
    every_class = "--mean-over", "all", "--scores", "truth_volume"
    [(passed, _)] = remedies_in(command(capsys, "report", "measured", *every_class)[1])
    means = command(capsys, "report", "measured", *shlex.split(passed))[0]["per_sample"]
    assert means["sample_truth_volume"] == [None, pytest.approx(7 / 3), pytest.approx(7 / 3), None, None]
    message = command(capsys, "report", "a", "model")[1]
    assert remedies_in(message) == []
    compared = command(capsys, *shlex.split(message.partition("run segscore ")[2]))[0]
    assert compared["difference"] == pytest.approx(1 - counted().scores().miou)


def test_saved_runs(capsys):
    follow_runs(capsys)


def test_drop_ins_and_adapters_use_their_own_words():
    def by_keras(y_true, y_pred, sample_weight=None, **options):
        return float(keras.MeanIoU(**options)(y_true, y_pred, sample_weight))

    def by_stream(label_trues, label_preds, n_classes):
        metric = StreamSegMetrics(n_classes)
        metric.update(label_trues, label_preds)
        return metric.get_results()["Mean IoU"]

    def by_adapter(preds, target, **options):
        metric = need("segscore.integrations.torchmetrics").SegmentationScore(**options)
        return float(metric(need("torch").as_tensor(preds), need("torch").as_tensor(target)))

    truth, logits, one_hot = array_cases.TRUTH, array_cases.LOGITS, array_cases.ONE_HOT
    hard, void = logits.astype(int), np.where(truth == array_cases.PRED, truth, 255)
    tensor, right = need("torch").from_numpy, array_cases.RIGHT
    for function, arguments, scores in (
        (by_keras, {"y_true": truth, "y_pred": logits, "num_classes": 3}, [right]),
        (by_keras, {"y_true": one_hot, "y_pred": hard, "num_classes": 3}, [right]),
        (by_keras, {"y_true": void, "y_pred": array_cases.PRED, "num_classes": 3}, [1]),
        (by_keras, {"y_true": truth + 1, "y_pred": truth, "num_classes": 3}, []),
        (
            by_keras,
            {"y_true": np.array([0, 9, 9, -1]), "y_pred": np.array([0, 1, 1, 0]), "num_classes": 2},
            [1],
        ),
        (by_stream, {"label_trues": one_hot, "label_preds": hard, "n_classes": 3}, [right]),
        (by_adapter, {"preds": tensor(hard), "target": tensor(one_hot), "classes": 3}, [right]),
        (by_adapter, {"preds": tensor(hard), "target": truth, "classes": 3}, [right]),
        (by_adapter, {"preds": logits, "target": array_cases.LARGE, "classes": 3}, [right]),
        (by_adapter, {"preds": logits, "target": one_hot, "classes": 3}, [right]),
    ):
        assert [function(**each) for each in python(function, arguments)] == pytest.approx(scores)


def test_no_remedy_with_options_goes_untried(monkeypatch, capsys, tmp_path):
    """Each place in the source that makes one is reached by the cases above."""
    reached, make = set(), Remedy.__init__

    def noting(self, *arguments, **keywords):
        reached.add((Path(sys._getframe(1).f_code.co_filename), sys._getframe(1).f_lineno))
        make(self, *arguments, **keywords)

    monkeypatch.setattr(Remedy, "__init__", noting)
    for number, case in enumerate(CASES.values()):
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        follow_in_python(case)
    follow_arrays()
    soft_cases.follow()
    follow_hints(capsys)
    follow_runs(capsys)
    channel_cases.follow()
    test_drop_ins_and_adapters_use_their_own_words()
    places = {
        (path, call.lineno)
        for path in Path(segscore.__file__).parent.rglob("*.py")
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(function, ast.FunctionDef)
        for call in ast.walk(function)
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Remedy" and len(call.args) == 2
    }
    assert len(places) > 40
    assert places - reached == set()
