"""Putting the remedies of an error in the words of an interface that wraps `update`."""

from __future__ import annotations

import re
from typing import Any

from segscore.support.errors import Changes, Code, InputError, Remedy


class Vocabulary:
    """The options of an interface that wraps `update`, such as a drop-in.

    Inside `with`, an error's remedies are put in those words, and those that it cannot follow are dropped.
    `words` maps each of our options to the interface's name for it, or to the options that stand for it.
    """

    def __init__(self, **words: str | Changes) -> None:
        self._words = words

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            usable = (each for each in error.remedies if all(map(self._has, each.options.items())))
            error.remedies = tuple(Remedy(each.words, self._translated(each.options)) for each in usable)

    def _has(self, option: tuple[str, Any]) -> bool:
        name, value = option
        if name == "classes" and isinstance(value, Code):  # Only our own interfaces take `Labels`.
            return self._words.get(name) == name
        return value is None or name in self._words

    def _translated(self, options: Changes) -> Changes:
        translated: dict[str, Any] = {}
        for name, value in options.items():
            word = self._words.get(name, {})
            if isinstance(value, Code) and isinstance(truth := self._words.get("truth"), str):
                value = Code(re.sub(r"\btruth\b(?!=)", truth, value.text))
            if value is not None:
                translated |= {word: value} if isinstance(word, str) else word
            elif isinstance(word, str) and name != "pred":  # No other interface can do without it.
                translated[word] = None
        return translated
