"""Reading the remedies out of a message, as a user would."""

import re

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


def mean_iou(truth, pred):
    """By hand, over the classes that occur. A truth of None is dropped, and such a prediction is a miss."""
    pairs = [(t, p) for t, p in zip(truth, pred, strict=True) if t is not None]
    classes = {value for pair in pairs for value in pair} - {None}
    return sum(pairs.count((k, k)) / sum(k in pair for pair in pairs) for k in classes) / len(classes)
