"""Reading the remedies out of a message, as a user would."""

import re
import warnings

import segscore

_REMEDY = re.compile(r"(?:pass (?P<passed>.*?))?(?:(?: and )?leave out (?P<removed>.*))?$")


def remedies_in(message):
    """For each clause that names options: the text of those to pass, and the names of those to leave out."""
    found = []
    for clause in re.split(r"; |\n +", message.strip())[1:]:
        if start := re.search(r"(?:^|, )(?=pass (--|\w+=)|leave out )", clause):
            parts = _REMEDY.match(clause[start.end() :])
            removed = re.findall(r"\w[\w-]*", parts["removed"] or "")
            found.append((parts["passed"] or "", [name.replace("-", "_") for name in removed]))
    return found


def python(function, arguments, placeholders=None):
    """The scores of a call, or else the arguments after each remedy of its error or warning."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return function(**arguments)
    except (ValueError, UserWarning) as error:
        names = {"segscore": segscore, **arguments, **(placeholders or {})}
        return [
            {k: v for k, v in arguments.items() if k not in removed} | eval(f"dict({passed})", names)
            for passed, removed in remedies_in(str(error))
        ]


def mean_iou(truth, pred):
    """By hand, over the classes that occur. A truth of None is dropped, and such a prediction is a miss."""
    pairs = [(t, p) for t, p in zip(truth, pred, strict=True) if t is not None]
    classes = {value for pair in pairs for value in pair} - {None}
    return sum(pairs.count((k, k)) / sum(k in pair for pair in pairs) for k in classes) / len(classes)
