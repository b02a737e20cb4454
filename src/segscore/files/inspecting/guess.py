"""A guess at how to score some files, which grows step by step into a command."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from segscore.files.pairing.remedies import MISSING_WAYS
from segscore.support.errors import SEE_INSPECT, Changes, Code, InputError, Remedy


class Guess(NamedTuple):
    """Keywords of `evaluate`, and what must be so for them to be the right ones."""

    options: Changes
    conditions: tuple[str, ...] = ()  # Clauses such as "if 255 marks void".
    # Whether it is too unusual to offer, unless the two sides agree under it far better than otherwise.
    needs_proof: bool = False
    # The errors that it gets round, which its conditions may refer to, and what else to know about it.
    causes: tuple[str, ...] = ()
    # Whether it is only ever one reading of several, as where it hides errors by dropping or merging classes.
    needs_company: bool = False

    def then(self, words: str, options: Changes, needs_proof: bool = False) -> Guess:
        """The guess with more options. One that is None is taken away."""
        merged: dict[str, Any] = {k: v for k, v in {**self.options, **options}.items() if v is not None}
        conditions = (*self.conditions, words) if words else self.conditions
        return self._replace(
            options=merged, conditions=conditions, needs_proof=self.needs_proof or needs_proof
        )

    def noting(self, cause: str) -> Guess:
        """The guess with one more sentence above its command."""
        return self._replace(causes=(*self.causes, cause))

    def following(self, remedy: Remedy, error: Exception) -> Guess:
        """The guess after a remedy of the error that it led to."""
        cause = str(getattr(error, "cause", error)).partition(":\n")[0]
        return self.then(remedy.words, remedy.options).noting(cause)


# What may become of a truth that has no prediction.
FOR_MISSING = tuple(Guess({"missing": way}, (words,)) for way, words in MISSING_WAYS.items())


def ways_out(error: Exception, options: Collection[str]) -> list[Remedy]:
    """An error's remedies, if they all just change some of these options, and so one of them must be right.

    If any is to save the files anew, following another would be a guess that nothing can check.
    """
    if not isinstance(error, InputError):
        return []
    remedies = [each for each in error.remedies if each != SEE_INSPECT]
    changes = [each.options for each in remedies]
    has_blanks = any(isinstance(value, Code) for each in changes for value in each.values())
    return remedies if all(each and set(each) <= set(options) for each in changes) and not has_blanks else []
