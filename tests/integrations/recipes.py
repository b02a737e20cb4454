"""The recipes of docs/training.md, and the plain computation that they are checked against."""

import io
import pickle
import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[2] / "docs" / "training.md"


def blocks(heading, language="python"):
    """The code blocks under a heading."""
    sections = re.split(r"^#+ ", PAGE.read_text(encoding="utf-8"), flags=re.MULTILINE)
    (section,) = (each for each in sections if each.startswith(heading + "\n"))
    return re.findall(rf"^```{language}\n(.*?)^```", section, flags=re.MULTILINE | re.DOTALL)


def run(*headings, without=None):
    """Run the page's first block and then those under the headings, less lines that hold `without`."""
    names = {"__name__": "recipe"}
    for heading in ("Training loops and clusters", *headings):
        for block in blocks(heading):
            lines = [line for line in block.splitlines() if not (without and without in line)]
            exec("\n".join(lines), names)
    return names


def run_logging_by_name():
    """The page up to its `CaseSegmenter`, with no `Trainer` and no file written."""
    names = run("Several ranks", "torchmetrics and Lightning", without="Trainer(")
    exec(blocks("From a loop to a logged table")[0], names)
    exec(blocks("Logging each class by name")[0].partition("(by_name,)")[0], names)
    return names


def logged_by_name(names, model):
    """What a `CaseSegmenter` must log, from one update of an accumulator with upsampled labels."""
    import torch

    import segscore

    logits = torch.nn.functional.interpolate(model.eval()(names["images"]), (32, 32), mode="bilinear")
    counts = segscore.ConfusionMatrix(names["labels"], measures=[names["Surface"](penalty="diagonal")])
    counts.update(truth=names["masks"], pred=logits.argmax(1), spacing=(0.8, 0.8))
    dice = np.mean(
        [plain_dice(plain_matrix(*pair)) for pair in zip(names["masks"], logits.argmax(1), strict=True)], 0
    )
    logged = {f"val_sample_dice_{name}": value for name, value in zip(names["organs"], dice[1:], strict=True)}
    return logged | {"val_hd95": counts.sample_scores().mean("hd95", first="classes")}


def names_in_pickle(value):
    """The full names of the classes and functions that a pickle of `value` needs."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return names


def plain_matrix(truth, pred, classes=5):
    truth, pred = np.asarray(truth), np.asarray(pred)
    kept = truth != 255
    cells = classes * truth[kept].astype(int) + pred[kept]
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def plain_logits_matrix(truth, logits):
    import torch

    full = torch.nn.functional.interpolate(logits.detach(), truth.shape[-2:], mode="bilinear")
    return plain_matrix(truth.cpu(), full.argmax(1).cpu(), logits.shape[1])


def plain_model_matrix(names):
    """The matrix of the page's model on its dataset."""
    return plain_logits_matrix(names["masks"], names["model"].eval()(names["images"]))


def plain_iou(matrix):
    return matrix.diagonal() / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())


def plain_dice(matrix):
    return 2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1))
