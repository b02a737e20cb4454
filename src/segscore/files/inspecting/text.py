"""The findings of `inspect` as text for a terminal. Only a command starts a line with `segscore eval`."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from segscore.backends.errors.readings import likely_void
from segscore.files.inspecting.color_table import UNKNOWN_ID, color_table
from segscore.files.inspecting.datasets import presets_by_value
from segscore.files.inspecting.guess import Guess
from segscore.files.inspecting.inspection import Findings
from segscore.files.inspecting.numberings import holds_scores
from segscore.files.inspecting.reading.census import SideCensus
from segscore.files.pairing.pairs import Pairing
from segscore.labels.scheme import NOUNS, SIDES
from segscore.report.terminal import WIDTH
from segscore.report.text import printable
from segscore.support.errors import COMMAND, SEE_INSPECT, InputError

_MOST_SHOWN, _MOST_SHAPES = 40, 3
_HEADING = 11  # The width of the first column.
# The options that say what the classes are come first.
_FIRST = ("classes", "preset", "labels", "binary", "ignore")


def findings_text(found: Findings) -> list[str]:
    """The blocks of the report. The last has the commands, or says why there is none."""
    sides = found.census.sides if found.census else {}
    options = found.guesses[0].options if found.guesses else {}
    # With components, only the truth has ids.
    with_ids = SIDES[: 1 if "components" in options else 2] if "instances" in options else ()
    blocks = [
        _block(
            NOUNS[side],
            root,
            _side_rows(sides[side], side in with_ids) if side in sides else _json_rows(found, side),
        )
        for side, root in found.roots.items()
    ]
    if found.pairing and "pred" in found.roots:
        blocks.append(_block("pairs", *_pairs(found.pairing)))
    if rows := list(_class_rows(found)):
        blocks.append(_block("classes", "", rows))
    return [*blocks, _commands(found) if found.guesses else _no_command(found)]


def _block(title: str, text: str, rows: Iterable[tuple[str, list[str]]]) -> str:
    """A title, and below it rows of a heading and some items, which go on in the next line if they must."""
    lines = [f"{title:{_HEADING + 2}}{printable(text)}".rstrip()]
    for heading, items in rows:
        lines.append(f"  {heading:{_HEADING}}{printable(items[0])}")
        for item in map(printable, items[1:]):
            fits = len(lines[-1]) + len(item) + 2 <= WIDTH
            lines[-1:] = [f"{lines[-1]}, {item}"] if fits else [f"{lines[-1]},", " " * (_HEADING + 2) + item]
    return "\n".join(lines)


def _side_rows(side: SideCensus, has_ids: bool) -> Iterator[tuple[str, list[str]]]:
    headers = side.headers
    if not headers.extensions:
        return
    extensions = sorted(headers.extensions.items())
    yield "files", [f"{count:,} {end or 'without an extension'}" for end, count in extensions]
    yield "pixels", sorted(headers.pixel_types)
    shapes = sorted(headers.shapes, key=lambda shape: (math.prod(shape), shape))
    words = [" x ".join(map(str, shape)) for shape in shapes]
    if len(words) > _MOST_SHAPES:
        words = [f"{len(words):,}, from {words[0]} to {words[-1]}"]
    yield "shapes", words
    if headers.described:
        first = headers.described[min(headers.described)][0]
        if len(first) > 2 * WIDTH:  # As with a coordinate system in WKT.
            first = f"{first[: WIDTH + WIDTH // 2]}..."
        yield "grids", [first if len(headers.grids) == 1 else f"{len(headers.grids):,}, such as {first}"]
        if spacings := sorted({spacing for _, spacing in headers.described.values() if spacing}):
            yield "spacings", [*spacings[:_MOST_SHAPES], *["and others"] * (len(spacings) > _MOST_SHAPES)]
    total = side.values.total() + side.gaps.total()
    if side.colors:
        yield "colours", _shares(side.colors, total, side.is_complete)
    elif has_ids and len(side.values) > _MOST_SHOWN:
        background = _percent(side.values[0] / total)
        yield "values", [f"0: {background}", f"and ids of objects up to {side.numbers[-1]}"]
    elif holds_scores(side):
        yield "values", [f"scores or greys from {side.numbers[0]:.4g} to {side.numbers[-1]:.4g}"]
    elif side.values:
        yield "values", _shares(side.values, total, side.is_complete)
        if void := likely_void(side.numbers):
            if len(side.values) == 2 and 0 in side.values and void[0] > 0:
                yield "void", [f"none: {void[0]} is probably the foreground"]
            else:
                yield "void", [f"probably {', '.join(map(str, void))}"]
    if side.gaps:
        names = {None: "masked or NaN", "nan": "NaN"}
        gaps = sorted((names.get(tag, f"tagged {tag}"), count) for tag, count in side.gaps.items())
        yield "no data", [f"{name}: {_percent(count / total)}" for name, count in gaps]


def _json_rows(found: Findings, side: str) -> Iterator[tuple[str, list[str]]]:
    if found.json:
        labels, things, _, annotations = found.json.content
        segments = [segment for image in annotations[side].values() for segment in image.segments]
        yield "files", [f"COCO panoptic JSON of {len(annotations[side]):,} PNG"]
        yield "segments", [f"{len(segments):,}", f"of which {sum(s.is_crowd for s in segments):,} are crowds"]
        if side == "truth":
            yield "classes", [f"{len(labels):,}", f"of which {len(things):,} are things"]


def _shares(pixels: Mapping[Any, int], total: int, is_complete: bool) -> list[str]:
    """The commonest values, in their own order, each with its share."""
    if not is_complete:
        return ["too many to list"]
    most = _MOST_SHOWN if len(pixels) > _MOST_SHOWN + 8 else len(pixels)
    shown = sorted(sorted(pixels, key=lambda value: (-pixels[value], value))[:most])
    rest = sorted(pixels.keys() - shown)
    more = [f"and {len(rest):,} rarer ones from {rest[0]} to {rest[-1]}"] if rest else []
    return [*(f"{value}: {_percent(pixels[value] / total)}" for value in shown), *more]


def _percent(share: float) -> str:
    if share < 1e-4:
        return "<0.01%"
    return f"{100 * share:.2f}%" if share < 0.01 or share > 0.999 else f"{100 * share:.1f}%"


def _pairs(pairing: Pairing) -> tuple[str, list[tuple[str, list[str]]]]:
    predicted = pairing.predicted
    rows = [("truth", [predicted[0].truth]), ("prediction", [predicted[0].pred])]
    if missing := len(pairing.pairs) - len(predicted) + pairing.skipped:
        verb = "has" if missing == 1 else "have"
        rows.append(("missing", [f"{missing:,} of the truth's files {verb} no prediction"]))
    if others := sum(pairing.passed_over.values()) - pairing.skipped:
        rows.append(("others", [f"{others:,} {'file is' if others == 1 else 'files are'} passed over"]))
    return f"{len(predicted):,}, such as {predicted[0].key!r}", rows


def _class_rows(found: Findings) -> Iterator[tuple[str, list[str]]]:
    for heading, names, sign in (
        ("list", found.lists, "lies nearby"),
        ("preset", found.presets, "has such names"),
    ):
        for name in names:
            if error := found.misfits.get(name):
                cause = error.cause if isinstance(error, InputError) else str(error)
                yield heading, [f"{name} {sign}, but does not fit: {' '.join(cause.split())}"]
            else:
                is_used = any(
                    name in (each.options.get("labels"), each.options.get("preset")) for each in found.guesses
                )
                yield heading, [f"{name} {sign}{', and fits' if is_used else ''}"]
    census = found.census
    if (
        census
        and census.excerpts
        and not (found.lists or found.presets)
        and (fitting := presets_by_value(census))
    ):
        yield "presets", [f"the values would fit {', '.join(fitting)}, whose names the files do not have"]


def _commands(found: Findings) -> str:
    guesses = found.guesses
    # What all have in common tells none from another.
    shared = [each for each in guesses[0].conditions if all(each in other.conditions for other in guesses)]
    causes = dict.fromkeys(cause for guess in guesses for cause in guess.causes)
    lines = [f"{_sentence([cause])}." for cause in causes]
    if len(guesses) == 1:
        assumed = [each for each in shared if each.startswith("if ")]
        return "\n".join(
            [*lines, f"{_sentence(['to score them', *assumed])}:", command(found.roots, guesses[0])]
        )
    lines.append(f"The data cannot decide between {len(guesses)} readings.")
    for guess in guesses:
        own = [each for each in guess.conditions if each not in shared]
        lines += ["", f"{_sentence(own or ['if each value is a class, the same on both sides'])}:"]
        lines.append(command(found.roots, guess))
    return "\n".join(lines)


def _sentence(clauses: list[str]) -> str:
    text = printable(", ".join(clauses))
    return text[0].upper() + text[1:]


def command(roots: Mapping[str, str], guess: Guess) -> str:
    """The line for a POSIX shell. A prediction that was not given is PRED."""
    paths = [roots["truth"], roots.get("pred", "PRED")]
    words = [f"./{path}" if path.startswith("-") else path for path in paths]
    names = sorted(guess.options, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
    options = [COMMAND.option(name, guess.options[name]) for name in names]
    quoted = [
        text if printable(text) == text else " ".join(map(_quoted, shlex.split(text))) for text in options
    ]
    return " ".join(["segscore", "eval", *map(_quoted, words), *quoted])


def _quoted(word: str) -> str:
    """One word of a command. Control characters are spelled out in the way that bash and zsh read back."""
    if printable(word) == word:
        return shlex.quote(word)
    parts = (
        c if printable(c) == c and c not in "'\\" else "".join(f"\\x{b:02x}" for b in os.fsencode(c))
        for c in word
    )
    return f"$'{''.join(parts)}'"


def _no_command(found: Findings) -> str:
    error = found.error
    if isinstance(error, InputError):
        text = COMMAND.message(
            InputError(error.cause, [each for each in error.remedies if each != SEE_INSPECT])
        )
    else:
        text = str(error)
    lines = [
        "No command is sure to score these files:",
        *(f"  {printable(line)}" for line in text.split("\n  ")),
    ]
    if found.census and (table := color_table(found.census)):
        has_blanks = any(row.startswith(UNKNOWN_ID) for row in table)
        wanted = f"your names, and an id for each {UNKNOWN_ID}," if has_blanks else "your names"
        lines += [
            "",
            f"Put {wanted} in this table, save it as class_dict.csv beside the truth, and inspect again:",
            *(f"  {row}" for row in table),
        ]
    return "\n".join(lines)
