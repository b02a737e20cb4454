"""Checking and writing the outputs that `eval`, `demo` and `report` share."""

from __future__ import annotations

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from segscore.backends.form import Form
from segscore.labels.scheme import Absent, Labels, check_absent, is_background_name, without_background
from segscore.loading import accumulator_of
from segscore.report.text import printable
from segscore.scoring.availability import refuse_for_bins
from segscore.scoring.means import mean_classes
from segscore.scoring.names import ScoreName, by_kind, form_with
from segscore.scoring.outputs.binned_outputs import BinnedOutputs
from segscore.scoring.outputs.requirements import Requirement
from segscore.scoring.outputs.run_outputs import RunOutputs, with_infinity
from segscore.storage.accumulator import Accumulator, state_of
from segscore.support.atomic_write import check_writable, real_path, replacing
from segscore.support.errors import ALL_CLASSES, COMMAND, abridge

# The exit status of a run whose scores fail a check. An error has 1, and a malformed command line 2.
CHECK_FAILED = 3


@dataclass(frozen=True)
class Outputs:
    """What the user asked to see, as typed."""

    absent: str | None = None
    mean_over: list[str] | None = None
    json: str | None = None
    csv: Path | None = None
    html: Path | None = None
    save: Path | None = None
    scores: list[str] | None = None
    no_background: bool = False
    by: str | None = None
    require: list[str] | None = None
    title: str | None = None
    cityscapes_json: Path | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Outputs:
        """From all the arguments of a command."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls) if each.name in arguments})

    def score_names(self) -> list[str]:
        """The words of `--scores`. Raises for one that is no score."""
        names = [word for text in self.scores or [] for word in comma_list(text) if word]
        return [ScoreName.parse_any(name).name for name in names]

    def requirements(self) -> list[Requirement]:
        """The conditions of `--require`. Raises for one that is malformed."""
        return list(map(Requirement.parse, self.require or []))

    def needed_scores(self) -> list[str]:
        """The scores that are shown or required."""
        required = [each.name.name for each in self.requirements()]
        return [*self.score_names(), *required, *(["iiou"] if self.cityscapes_json else [])]

    def refuse_indices(self, labels: Labels) -> None:
        """Raise if a requirement gives a class by a number, for a run that numbers its classes anew."""
        for each in map(Requirement.parse, self.require or ()):
            if each.classes and each.classes not in labels.names and re.fullmatch(r"[-\d\s]+", each.classes):
                raise ValueError(
                    f"the classes that have no files are left out, so the number in {each.text!r} could mean "
                    f"two classes; give the name, one of {abridge(labels.names)}"
                )

    def for_masks(self, labels: Labels) -> Outputs:
        """The same for counts that have a mask for each class, and so need not have a background."""
        first = labels.names[0]
        if not self.no_background or is_background_name(first):
            return self
        if len(labels) == 1:
            return replace(self, no_background=False)
        raise ValueError(
            f"--no-background would leave out {first!r}, since these classes are masks with no background "
            "among them; leave it out, or name the classes with --mean-over"
        )

    def check(self, counted: Mapping[Form, Labels]) -> None:
        """Refuse now what would otherwise fail after a long run. `counted` has the labels of each table."""
        forms = list(counted)
        for labels in counted.values():
            mean_classes(labels, self.conventions(labels)[1])
        for name in self.score_names():
            form_with(name, forms)
        for requirement in self.requirements():
            requirement.target(counted[form_with(requirement.name.name, forms)])
        if forms[0].bins:
            refuse_for_bins(forms[0], self.absent, by=self.by)
        if len(forms) > 1 and self.save is not None:
            raise ValueError(
                f"--save keeps one kind of counts, and this run has {forms[0].description} and "
                f"{forms[1].description}; save each in a run of its own"
            )
        if sys.stdout is None and (self.json == "-" or not self.files()):
            raise OSError("standard output is closed, so the scores have nowhere to go")
        taken: dict[Path, str] = {}
        for flag, path in self.files().items():
            if str(path) == "-":
                raise ValueError(f"{flag} takes a file name; only --json writes to standard output")
            check_writable(path)
            if taken.setdefault(real_path(path), flag) != flag:
                raise ValueError(f"{taken[real_path(path)]} and {flag} both name {path}")

    def spare(self, inputs: Iterable[str | Path | None], but: str | None = None) -> None:
        """Refuse to write over an input, under any of its names. The option `but` may."""
        existing = {flag: path.stat() for flag, path in self.files().items() if flag != but and path.exists()}
        for each in filter(None, inputs if existing else ()):
            for flag, status in existing.items():
                if os.path.samestat(status, Path(each).stat()):
                    raise ValueError(f"{flag} would overwrite the input {each}")

    def files(self) -> dict[str, Path]:
        """The files to write, by option."""
        as_json = None if self.json in (None, "-") else Path(str(self.json))
        asked = {"--json": as_json, "--csv": self.csv, "--html": self.html, "--save": self.save}
        asked["--cityscapes-json"] = self.cityscapes_json
        return {flag: Path(path) for flag, path in asked.items() if path is not None}

    def conventions(self, labels: Labels) -> tuple[Absent | None, Sequence[int] | None]:
        """The `absent` and `mean_over` arguments. A word that is a class's name is never an index."""
        absent = None if self.absent is None else check_absent(self.absent)
        classes: Sequence[int] | None = None
        if self.mean_over == [ALL_CLASSES] and ALL_CLASSES not in (*labels.names, *labels.groups):
            classes = range(len(labels))
        elif self.mean_over:
            lists = (
                [text] if text in (*labels.names, *labels.groups) else comma_list(text)
                for text in self.mean_over
            )
            classes = labels.indices(word for each in lists for word in each if word)
        return absent, without_background(labels, classes) if self.no_background else classes

    def write(self, *counts: Accumulator) -> None:
        """Write the files, then print. Exits with `CHECK_FAILED` if a requirement is not met.

        The `counts` are of the same pixels, with any that are binned last.
        """
        # The defaults are saved too.
        states = [state_of(each).with_defaults(*self.conventions(each.labels), self.title) for each in counts]
        state, by_form = states[0], {each.form: each for each in states}
        binned = [each for each in states if each.form.bins]
        beside = BinnedOutputs(binned) if binned else None
        asked = by_kind(self.score_names()).get("matrix", [])
        outputs = beside if beside and state.form.bins else RunOutputs(state, asked, COMMAND, self.by, beside)
        checked = [
            found
            for requirement in self.requirements()
            for found in requirement.checked(by_form[form_with(requirement.name.name, list(by_form))])
        ]
        more = {"requirements": with_infinity(checked)} if checked else {}
        if self.csv is not None and not (state.sample_count or state.form.bins):
            raise ValueError("--csv needs counts per sample, which were dropped, or not kept by every update")
        if self.save is not None:  # First, because all else can be made again from it.
            accumulator_of(state).save(self.save)
        if self.json not in (None, "-"):
            self.write_json(outputs.json() | more)
        if self.csv is not None:
            with replacing(self.csv) as file:
                file.writelines(outputs.csv())
        if self.html is not None:
            page = outputs.html()
            with replacing(self.html) as file:
                file.write(page.encode())
        if self.json == "-":
            self.write_json(outputs.json() | more)
        else:
            met = "\n".join(_verdict(each) for each in checked if each["met"])
            show(*outputs.text(), *([met] if met else []))
        if isinstance(outputs, RunOutputs) and (hint := outputs.summary["hint"]):
            tell(f"Note: {hint}")
        if failures := [each for each in checked if not each["met"]]:
            tell("\n".join(map(_verdict, failures)))
            sys.exit(CHECK_FAILED)

    def write_json(self, data: dict[str, Any]) -> None:
        """One line per key, which a person can read and `json` writes at full speed."""
        lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in data.items())
        text = "{\n" + ",\n".join(lines) + "\n}\n"
        if self.json == "-":
            show(text.removesuffix("\n"))
        else:
            with replacing(str(self.json)) as file:
                file.write(text.encode())


def _verdict(checked: Mapping[str, Any]) -> str:
    """A line on one result of `Requirement.checked`."""
    value = "undefined" if checked["value"] is None else f"{checked['value']:.10g}"
    words = f"{checked['requirement']}; {checked['class'] or 'it'} is {value}"
    return printable(f"{'Met' if checked['met'] else 'Not met'}: {words}")


def comma_list(text: str) -> list[str]:
    """Words with commas between. One that has a comma of its own is in double quotes."""
    return [
        word.strip()
        for row in csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
        for word in row
    ]


def show(*blocks: str) -> None:
    """Print blocks of text. A name that the terminal's encoding lacks is spelled out."""
    if sys.stdout is not None:
        encoding = sys.stdout.encoding or "utf-8"
        print("\n\n".join(blocks).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def tell(text: str) -> None:
    """Print to standard error. If that is closed, `print` would write into the results instead."""
    if sys.stderr is not None:
        print(text, file=sys.stderr)
