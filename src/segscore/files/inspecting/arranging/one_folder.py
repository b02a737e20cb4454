"""Telling the truth from the prediction where both lie in one folder, or in one archive."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from segscore.files.pairing.guesses import patterns_of
from segscore.files.pairing.listing import Found
from segscore.files.pairing.names import WORDS, stem, stretches
from segscore.files.pairing.patterns import ID

# Words such as "mask" and "seg" are used for either side.
_TRUTH = re.compile(r"gts?|(ground)?truths?|true|labels?|ref(erence)?s?|annotations?|targets?|manual")
_PRED = re.compile(r"preds?|predict\w+|out(put)?s?|results?|prob(s|abilities)?|logits")
# So many files are looked at, and a sample may have so many.
_PROBES, _MOST_KINDS = 3, 6


def leaning(name: str) -> int:
    """1 if the words of a name speak for a prediction, -1 if for a truth, and otherwise 0."""
    words = WORDS.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if any(map(_PRED.fullmatch, words)):
        return 1
    return -1 if any(map(_TRUTH.fullmatch, words)) else 0


def namings(files: Sequence[Found]) -> Iterator[list[dict[str, str]]]:
    """For each two kinds of files that could be the sides: options that may choose them, the simplest first.

    Where the names do not say which kind is the truth, both orders come.
    """
    files = sorted(each for each in files if each.is_readable)
    kinds = max((_kinds(each, files) for each in files[:: len(files) // _PROBES + 1]), key=len, default=[])
    orders = {(a, b): leaning(b) - leaning(a) for a, b in itertools.permutations(kinds, 2)}
    for truth, pred in (order for order, sign in orders.items() if sign == max(orders.values())):
        own = _option("truth", truth), _option("pred", pred)
        # A name that is only the id fits the other side's files too, so that side takes what is left.
        yield [own[0] | own[1], own[1], own[0]]


def _kinds(file: Found, files: Sequence[Found]) -> list[str]:
    """A pattern for each file of this one's sample. The id is the longest stretch of words in them all."""
    for key in stretches(file.folder + stem(file.name)):
        if leaning(key) > 0 or _TRUTH.fullmatch(key.lower()):
            continue
        found = (patterns_of(each, key) for each in files if key in each.folder + each.name)
        patterns = list(itertools.islice(filter(None, found), _MOST_KINDS + 1))
        for kinds in ([each[0] for each in patterns], [each[-1] for each in patterns]):
            # Files whose names differ only in a number are other samples.
            if 1 < len({re.sub(r"\d+", "", kind) for kind in kinds}) == len(kinds) <= _MOST_KINDS:
                return kinds
    return []


def _option(side: str, pattern: str) -> dict[str, str]:
    """The option for a pattern, as a suffix if it is one."""
    end = pattern.removeprefix(ID)
    return {f"{side}_pattern": pattern} if ID in end or "/" in end else {f"{side}_suffix": end}
