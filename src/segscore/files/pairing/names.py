"""The parts of a file's name."""

from __future__ import annotations

import itertools
import re
import unicodedata

from segscore.files.formats.known_formats import DOUBTFUL_EXTENSIONS, READ_EXTENSIONS, UNREAD_EXTENSIONS

ALL_EXTENSIONS = (*READ_EXTENSIONS, *UNREAD_EXTENSIONS, *DOUBTFUL_EXTENSIONS)
# A word of a name is a run of digits, or one of letters.
WORDS = re.compile(r"\d+|[^\W\d_]+")


def comparable(name: str) -> str:
    """The name with its accented letters composed, since macOS stores them decomposed."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def stem(name: str) -> str:
    """The name less the format's extension, if it has one."""
    lower = name.lower()
    if not lower.endswith(ALL_EXTENSIONS):
        return name
    return name.rsplit(".", 2 if lower.endswith((".gz", ".bz2", ".zst", ".seg.nrrd")) else 1)[0]


def extension(name: str) -> str:
    """The format's extension in lower case, or nothing."""
    return name[len(stem(name)) :].lower()


def stretches(path: str) -> list[str]:
    """Each stretch of whole words within one name of a path, the longest first. Any may be an id."""
    found = set()
    for name in path.split("/"):
        ends = itertools.combinations_with_replacement(WORDS.finditer(name), 2)
        found |= {name[first.start() : last.end()] for first, last in ends}
    return sorted(found, key=lambda each: (-len(each), each))


def splits_a_word(name: str, place: int) -> bool:
    """Whether a cut would fall inside a word or a number."""
    around = name[place - 1 : place + 1]
    return 0 < place < len(name) and (around.isdigit() or around.isalpha())
