"""The error for bad input. Its remedies are data, so that each interface can spell them in its own way."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

# Options by their Python names. A value of None means that the option is to be left out.
Changes: TypeAlias = Mapping[str, Any]
# The command's word for `range(classes)`. Indices would not do, since a class may be named "10".
ALL_CLASSES = "all"


@dataclass(frozen=True)
class Code:
    """The value of an option as Python source, or as a placeholder such as FILE.

    `{}` stands for the option's own name, so `Code("{} > 0")` reads `truth=truth > 0`.
    """

    text: str


@dataclass(frozen=True)
class Remedy:
    """One way out of an error: the `options` to change, and `words` on when to, or on what else to do."""

    words: str
    options: Changes = field(default_factory=dict, hash=False)

    def text(self, spelling: Spelling) -> str:
        """The remedy as a clause of a message."""
        passed = [spelling.option(name, value) for name, value in self.options.items() if value is not None]
        removed = [spelling.name(name) for name, value in self.options.items() if value is None]
        actions = [f"pass {spelling.separator.join(passed)}"] if passed else []
        if removed:
            actions.append(f"leave out {spelling.separator.join(removed)}")
        return ", ".join(filter(None, [self.words, " and ".join(actions)]))


SEE_INSPECT = Remedy("`segscore inspect TRUTH PRED` says what the files hold, and which options fit them")


class Spelling(NamedTuple):
    """How an interface writes an option with its value, an option's name alone, and several options."""

    option: Callable[[str, Any], str]
    name: Callable[[str], str]
    separator: str

    def message(self, error: InputError) -> str:
        """An error's whole text. A cause of several lines gets a line for each remedy too."""
        separator = "\n  " if "\n" in error.cause else "; "
        return separator.join([error.cause, *(remedy.text(self) for remedy in error.remedies)])


def _keyword(name: str, value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return f"{name}={value.text.replace('{}', name) if isinstance(value, Code) else repr(value)}"


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _flag_with_value(name: str, value: Any) -> str:
    if value is True:
        return _flag(name)
    if isinstance(value, Code):
        return f"{_flag(name)} {value.text}"
    if isinstance(value, range):
        return f"{_flag(name)} {ALL_CLASSES}"
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # The equals sign keeps a suffix such as -seg from passing for an option, and Windows from expanding a *.
    joint = "=" if name.endswith("suffix") or text.startswith("-") else " "
    return f"{_flag(name)}{joint}{shlex.quote(text)}"


PYTHON = Spelling(_keyword, "{}=".format, ", ")
COMMAND = Spelling(_flag_with_value, _flag, " ")


class InputError(ValueError):
    """Input that cannot be scored as it was given. It is a `ValueError`, whose message names the ways out.

    Parameters
    ----------
    cause : str
        What is wrong.
    remedies : list
        The ways out. Each has the `words` on when it applies, and the `options` to change, by their names in
        Python.

    Examples
    --------
    >>> import segscore
    >>> try:
    ...     segscore.score(truth=[0, 1, 255], pred=[0, 1, 1], classes=3)
    ... except segscore.InputError as error:
    ...     print(error.cause, error.remedies[0].options)
    truth holds the value 255, but the classes are 0 to 2 {'ignore': [255]}
    """

    def __init__(self, cause: str, remedies: Iterable[Remedy] = ()) -> None:
        self.cause, self.remedies = cause, tuple(remedies)

    def __str__(self) -> str:
        return PYTHON.message(self)

    @property
    def args(self) -> tuple[str]:  # type: ignore[override]
        """The message, as in any exception."""
        return (str(self),)

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError.__new__, (type(self),), vars(self)


def in_context(context: str, error: ValueError) -> InputError:
    """The same error, with words in front of its cause that say what it is about."""
    if isinstance(error, InputError):
        return InputError(context + error.cause, error.remedies)
    return InputError(context + str(error))


def abridge(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    listed = list(values)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + rest
