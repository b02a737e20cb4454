"""The text, JSON, CSV and HTML of curves and of a calibration, alone or beside those of a matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segscore.report.csv import csv_chunks
from segscore.report.text import left_out, printable
from segscore.scoring.availability import ignored_values
from segscore.scoring.catalogue import PER_CURVE
from segscore.scoring.results.binned import calibration_of, curves_of, values_of
from segscore.storage.state import State


class BinnedOutputs:
    """The outputs of the same pixels as counts of `Curves`, of `Calibration`, or of both."""

    def __init__(self, states: Sequence[State]) -> None:
        kinds = {state.form.kind: state for state in states}
        self._state, self._origin = states[0], states[0].provenance.origin
        self._curves = curves_of(kinds["curves"]) if "curves" in kinds else None
        self._calibration = calibration_of(kinds["calibration"]) if "calibration" in kinds else None
        coverage = self._state.provenance.coverage
        self._coverage = coverage.to_dict() if coverage else None

    def text(self) -> list[str]:
        """The blocks that a terminal shows."""
        title = self._origin.title
        return [*([printable(title)] if title else []), *self.tables(), "\n".join(self._notes())]

    def json(self) -> dict[str, Any]:
        """`scores`, with how the run was counted."""
        return {
            "classes": list(self._state.labels.names),
            **self.scores(),
            "ignore": self._ignored(),
            "coverage": self._coverage,
            "title": self._origin.title or None,
            "sources": list(self._origin.sources),
        }

    def csv(self) -> Iterator[bytes]:
        """A row for each class of the curves, or one row. All is pooled, so none names a sample."""
        names = self._curves.names if self._curves else ("",)
        columns = self.columns(names)
        if self._curves:
            columns["support"] = values_of(self._curves, "support")
        return csv_chunks(names, [""], iter([columns]))

    def html(self) -> str:
        """The page."""
        from segscore.report.html.curves import notes_section
        from segscore.report.html.page import document

        return document(self._origin, [*self.sections(), notes_section(self._notes())])

    def tables(self) -> list[str]:
        """The part of `text` that is shown beside a matrix too."""
        return [str(each) for each in (self._curves, self._calibration) if each]

    def scores(self) -> dict[str, Any]:
        """That part of `json`. The bins of a calibration have names that a matrix uses, and so lie apart."""
        data = self._curves.to_dict() if self._curves else {}
        if self._calibration:
            bins = self._calibration.to_dict()
            data |= {"ece": bins.pop("ece"), "calibration": bins}
        return data

    def columns(self, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """That part of `csv`, with an entry for each of some classes. One that has no curve gets NaN."""
        columns = {}
        if curves := self._curves:
            for score in PER_CURVE:
                by_name = dict(zip(curves.names, values_of(curves, score.name), strict=True))
                columns[score.name] = np.array([by_name.get(name, np.nan) for name in names])
        if self._calibration:
            columns["ece"] = np.full(len(names), self._calibration.ece)
        return columns

    def sections(self) -> list[str]:
        """That part of `html`."""
        from segscore.report.html.curves import calibration_section, curves_section

        sections = []
        if curves := self._curves:
            charts = [curves._lines(what) for what in ("roc", "precision-recall")]
            sections.append(curves_section(curves._rows(), charts, curves._error_bound()))
        if bins := self._calibration:
            sections.append(
                calibration_section(bins._table(), bins.confidence, bins.accuracy, bins._verdict())
            )
        return sections

    def _ignored(self) -> list[int]:
        return ignored_values(self._state.labels, self._state.form.ignored)

    def _notes(self) -> list[str]:
        """What a reader must know to compare the numbers with others."""
        ignored = ", ".join(map(str, self._ignored())) or "none"
        return [
            printable(f"truth: {self._state.labels.truth_ids}; ignore: {ignored}"),
            *left_out(self._coverage),
        ]
