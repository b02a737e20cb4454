"""A ranking of runs as text, Markdown, LaTeX, CSV and HTML."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from segscore.report.csv import inert
from segscore.report.html import markup
from segscore.report.terminal import WIDTH, columns
from segscore.report.text import number, printable
from segscore.support.arrays import plain

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # At the start of a row, these would be read as arguments of the line break before it.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
}
# The characters that pdfLaTeX may not know: all but ASCII and the Latin-1 letters of its first fonts.
_RARE = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ýÿ]")
# Those that it knows, but has only in other fonts.
_ONLY_IN_T1 = "ĄąĘęĮįŲųǪǫÐðÞþĐđŊŋ\u02db«»\u2039\u203a\u201a„"
# With pdfLaTeX, a character that no package has defined is shown as its code, and does not stop the document.
_OR_CODE = (
    r"\providecommand{\segscorechar}[2]{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}"
)


class Ranking(NamedTuple):
    """The fields of a `Table`."""

    runs: Sequence[str]
    columns: Sequence[str]
    titles: Sequence[str]
    headings: Sequence[str]
    units: Sequence[str | None]
    values: NDArray[Any]
    deviations: NDArray[Any]
    best: NDArray[Any]
    differs: NDArray[Any]
    p_values: NDArray[Any]
    level: float
    notes: Sequence[str]

    def text(self) -> str:
        """Columns that do not fit the width go on below."""
        cells = self._cells(printable, "{}*", "{}†", "{} ")
        widths = [max(map(cell_len, column)) + 2 for column in zip(*cells, strict=True)]
        blocks: list[list[int]] = [[0]]
        for k in range(1, len(widths)):
            if len(blocks[-1]) > 1 and sum(widths[each] for each in [*blocks[-1], k]) > WIDTH:
                blocks.append([0])
            blocks[-1].append(k)
        parts = (columns([[row[k] for k in block] for row in cells]) for block in blocks)
        return "\n\n".join([*parts, "\n".join(map(printable, self._notes("*", "†")))])

    def markdown(self) -> str:
        head, *rows = self._cells(_markdown, "**{}**", "{}†")
        lines = [f"| {' | '.join(row)} |" for row in [head, [":--", *["--:"] * len(self.titles)], *rows]]
        return "\n".join([*lines, "", *(f"- {_markdown(note)}" for note in self._notes("bold", "†")), ""])

    def latex(self) -> str:
        cells = self._cells(
            _latex, r"\textbf{{{}}}", r"{}$^\dagger$", typeset=_latex_number, plus_minus=r"$\pm$"
        )
        _, *rows = (" & ".join(row) + r" \\" for row in cells)
        lines = [
            rf"\begin{{tabular}}{{l{'r' * len(self.titles)}}}",
            r"\toprule",
            *self._latex_head(),
            r"\midrule",
            *rows,
        ]
        preamble = [_OR_CODE] * any(r"\segscorechar" in line for line in lines)
        notes = (f"% {printable(note)}" for note in self._notes("bold", "dagger"))
        return "\n".join([*notes, *preamble, *lines, r"\bottomrule", r"\end{tabular}", ""])

    def _latex_head(self) -> list[str]:
        """Where several scores each have several columns, the scores get a line above those."""
        spans = [(heading, len(list(own))) for heading, own in itertools.groupby(self.headings)]
        if not 1 < len(spans) < len(self.titles):
            return [" & ".join(map(_latex, ["run", *self.titles])) + r" \\"]
        ends = itertools.pairwise(itertools.accumulate((width for _, width in spans), initial=1))
        above = (rf"\multicolumn{{{width}}}{{c}}{{{_latex(heading)}}}" for heading, width in spans)
        below = (title.partition(": ")[2] or "all" for title in self.titles)
        rules = " ".join(rf"\cmidrule(lr){{{before + 1}-{last}}}" for before, last in ends)
        return [" & ".join(["", *above]) + r" \\", rules, " & ".join(map(_latex, ["run", *below])) + r" \\"]

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        spread = np.flatnonzero(~np.isnan(self.deviations).all(axis=0)).tolist()
        more = [*(f"{name} p" for name in self.columns), *(f"{self.columns[k]} sd" for k in spread)]
        writer.writerow(map(inert, ["run", *self.columns, *more]))
        rows = np.hstack([self.values, self.p_values, self.deviations[:, spread]])
        for run, numbers in zip(self.runs, rows, strict=True):
            writer.writerow([inert(run), *plain(numbers)])
        return text.getvalue()

    def html(self) -> str:
        _, *rows = self._cells(markup.escape, "<b>{}</b>", "{}†")
        body = markup.table(["run", *self.titles], ([markup.cell(text) for text in row] for row in rows))
        notes = (f"<p>{markup.escape(note)}</p>" for note in self._notes("bold", "†"))
        return markup.for_a_notebook("".join([body, *notes]))

    def _cells(
        self,
        escape: Callable[[str], str],
        best: str,
        differs: str,
        other: str = "{}",
        typeset: Callable[[str], str] = str,
        plus_minus: str = "±",
    ) -> list[list[str]]:
        """The titles, and a row for each run. The three patterns mark its numbers."""
        rows = [[escape(title) for title in ["run", *self.titles]]]
        for k, run in enumerate(self.runs):
            texts = map(typeset, map(_number, plain(self.values[k]), self.units))
            marks = (
                best if a else differs if b else other
                for a, b in zip(self.best[k], self.differs[k], strict=True)
            )
            spreads = zip(plain(self.deviations[k]), self.units, strict=True)
            after = ("" if sd is None else f" {plus_minus} {_number(sd, unit)}" for sd, unit in spreads)
            cells = (mark.format(text) + sd for mark, text, sd in zip(marks, texts, after, strict=True))
            rows.append([escape(run), *cells])
        return rows

    def _notes(self, best: str, differs: str) -> list[str]:
        if len(self.runs) < 2:
            return list(self.notes)
        test = (
            f"{differs}: differs from it, with p <= {1 - self.level:.3g} in a paired test with Holm's "
            "correction"
            if (self.p_values == self.p_values).any()
            else "no difference was tested, which takes finite scores, and the ids of two samples or more"
        )
        return [f"{best}: the best of its column; {test}", *self.notes]


def _number(value: float | None, unit: str | None) -> str:
    return f"{value:.2f}" if unit == "%" and value is not None else number(value, unit)


def _markdown(text: str) -> str:
    """A backslash keeps any punctuation from being markup, a link or a formula."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    escaped = printable(text).translate(str.maketrans(_LATEX))
    escaped = re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # No ligatures.
    return _RARE.sub(_latex_character, escaped)


def _latex_character(match: re.Match[str]) -> str:
    known = rf"{{\fontencoding{{T1}}\selectfont {match[0]}}}" if match[0] in _ONLY_IN_T1 else None
    return known or rf"\segscorechar{{{match[0]}}}{{{ord(match[0]):04X}}}"


def _latex_number(text: str) -> str:
    return {"inf": r"$\infty$", "-": "--"}.get(text) or text.replace("-", "$-$")
