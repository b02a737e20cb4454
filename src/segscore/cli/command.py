"""Declaring a command with Click: its options stand in sections, and each gets one value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import click

# A command's options, by their heading in `--help`.
Sections: TypeAlias = Mapping[str, Sequence[click.Option]]
# How `--help` shows a value that is a path. An empty one would be the current folder.
_PATHS = "PATH", "PATH|-", "DIR", "FILE"


def option(name: str, metavar: str, text: str, **settings: Any) -> click.Option:
    """An option that takes a value. The `settings` are Click's."""
    return click.Option([name], metavar=metavar, help=text, **settings)


def repeated(name: str, metavar: str, text: str) -> click.Option:
    """An option that may be given several times. Its value is a list, or None."""
    return option(name, metavar, text, multiple=True, callback=lambda _, __, values: list(values) or None)


def flag(name: str, text: str) -> click.Option:
    """An option that takes no value."""
    return click.Option([name], is_flag=True, default=False, help=text)


def command(name: str, sections: Sections, *arguments: click.Argument) -> Callable[[Any], Command]:
    """A decorator. The function gets each argument and option as a keyword, and its docstring is the help."""
    return lambda function: Command(name, function, sections, arguments)


class Command(click.Command):
    """One command, such as `eval`."""

    def __init__(
        self, name: str, function: Any, sections: Sections, arguments: Sequence[click.Argument]
    ) -> None:
        self._sections, self._options = sections, [each for own in sections.values() for each in own]
        super().__init__(name, callback=function, params=[*arguments, *self._options], help=function.__doc__)
        self.short_help = (self.help or "").partition("\n")[0]  # Click would cut it off.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses what Click would take: an option with two values, or one whose value was left out."""
        names = {name for each in self._options for name in each.opts}
        takes_value = {name: each for each in self._options if not each.is_flag for name in each.opts}
        given: dict[str, str] = {}
        words = iter(args[: args.index("--")] if "--" in args else args)
        for word in words:
            name, equals, value = word.partition("=")
            if name in takes_value:
                value = value if equals else next(words, "")
                is_next_option = not equals and value.partition("=")[0] in names
                if is_next_option or (not value and takes_value[name].metavar in _PATHS):
                    raise click.UsageError(f"{name} needs a value.", ctx)
                if given.setdefault(name, value) != value and not takes_value[name].multiple:
                    raise ValueError(f"{name} is given twice, as {given[name]!r} and {value!r}; give it once")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {each: each.get_help_record(ctx) or ("", "") for each in self._options}
        width = max((len(usage) for usage, _ in rows.values()), default=0)
        for heading, options in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([(rows[each][0].ljust(width), rows[each][1]) for each in options])
