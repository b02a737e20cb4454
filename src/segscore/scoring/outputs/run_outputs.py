"""The text, JSON, CSV and HTML of one run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from segscore.report.csv import csv_chunks
from segscore.report.rows import occurring, subset_rows
from segscore.report.terminal import columns, matrix_text, samples_text, scores_text
from segscore.report.text import Shown, printable
from segscore.scoring.availability import measured_scores, require_measured, require_one_class_per_pixel
from segscore.scoring.catalogue import CATALOGUE
from segscore.scoring.means import mean_classes
from segscore.scoring.names import ScoreName, shown
from segscore.scoring.outputs.binned_outputs import BinnedOutputs
from segscore.scoring.outputs.csv_columns import csv_columns
from segscore.scoring.outputs.per_case import sample_summary
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import scores_of, scores_of_subset, summary
from segscore.scoring.subsets import By, places_by, subsets_of
from segscore.storage.sample_ids import shown_ids
from segscore.storage.sample_log import Samples
from segscore.storage.state import State
from segscore.support.arrays import plain
from segscore.support.errors import Spelling


class RunOutputs:
    """The outputs of one run, under its own defaults.

    `asked` names the scores to show, `spelling` is how a hint writes options, and `by` makes subsets.
    `beside` has the curves or the calibration of the same pixels.
    """

    def __init__(
        self,
        state: State,
        asked: Sequence[str],
        spelling: Spelling,
        by: By | None = None,
        beside: BinnedOutputs | None = None,
    ) -> None:
        known = state.provenance
        self._state, self._known, self._by, self._beside = state, known, by, beside
        self._scores = scores_of(state, None, None)
        self.summary = summary(self._scores, spelling)
        in_means = mean_classes(state.labels, None)
        names, of_channels = list(map(ScoreName.parse, asked)), state.form.has_masks
        choose = partial(shown, of_channels=of_channels)
        for name in names:  # Refused now, before anything is written.
            require_one_class_per_pixel(name.score, of_channels)
            require_measured(name.score, state.labels, known.measured, in_means)
        has_samples = bool(state.sample_count)
        measured = measured_scores(known.measured, in_means, headlines=True)
        measured = [name for name in measured if has_samples or CATALOGUE[name].is_pooled]
        self._shown = choose(asked, measured, per_case=has_samples and known.origin.has_volumes)
        has_cases = state.sample_count > 1 or bool(self._shown.sample_columns)
        self._on_page = choose(asked, measured, per_case=has_cases)
        self._unshown = "" if asked or measured else ", ".join(measured_scores(known.measured))
        # What is asked for only adds to the JSON and the CSV.
        self._in_json = choose(["iou", "dice", *asked, *measured], per_case=has_samples)
        self._in_csv = shown([*measured_scores(known.measured), *asked])
        self._samples = None
        if has_samples or self._shown.sample_columns or by is not None:
            self._on_host = state.scored_samples(on_host=True)
            self._samples = SampleScores(self._on_host, known.sample_absent, None)
        self._subsets = {} if by is None else subsets_of(self._on_host, by)

    def text(self) -> list[str]:
        """The blocks that a terminal shows."""
        scores, samples, title = self._scores, self._samples, self._known.origin.title
        blocks = [printable(title)] if title else []
        if not scores._channels:
            blocks += matrix_text(scores.names, scores.matrix, scores.missed, occurring(self.summary))
        blocks.append(scores_text(self.summary, self._shown))
        if samples and (len(samples.ids) > 1 or self._shown.sample_columns):
            blocks.append(samples_text(sample_summary(samples, self._shown), self._shown))
        if self._unshown:
            blocks.append(
                f"Not shown, since they were not measured for all of these classes: {self._unshown}"
            )
        if self._subsets:
            blocks.append(columns(subset_rows(self._subset_summaries(self._shown), self._shown)))
        return [*blocks, *(self._beside.tables() if self._beside else ())]

    def json(self) -> dict[str, Any]:
        """`Scores.to_dict`, with the run's origin, all that is known per sample, and any subsets."""
        origin = self._known.origin
        data = {**self.summary, "matrix": None if self._scores._channels else plain(self._scores.matrix)}
        data |= {"title": origin.title or None, "sources": list(origin.sources)}
        if self._samples:
            data["per_sample"] = with_infinity(sample_summary(self._samples, self._in_json))
        if self._subsets:
            data["subsets"] = with_infinity(self._subset_summaries(self._in_json))
        beside = self._beside.scores() if self._beside else {}
        return data | {name: value for name, value in beside.items() if name not in data}

    def csv(self) -> Iterator[bytes]:
        """One row for each sample and each class or group."""
        samples, labels = self._on_host, self._state.labels
        places = {} if self._by is None else places_by(samples.ids, samples.paths, self._by)
        subsets = {samples.ids[place]: key for key, own in places.items() for place in own}
        scores = {**self._in_csv.columns, **self._in_csv.sample_columns}
        names = [*labels.names, *labels.groups]
        pooled = self._beside.columns(names) if self._beside else {}
        blocks = csv_columns(samples, scores, self._known.coverage, subsets, pooled)
        return csv_chunks(names, shown_ids(samples.ids), blocks)

    def html(self) -> str:
        """The page, with pictures if the run's files can still be read."""
        from segscore.report.html.page import page_html  # Loads Pillow.
        from segscore.scoring.outputs.page_data import page_of

        subsets = self._subset_summaries(self._shown)
        page = page_of(self._scores, self.summary, self._samples, self._on_page, self._known.origin)
        page = page._replace(beside=self._beside.sections() if self._beside else ())
        return page_html(page._replace(subsets=subset_rows(subsets, self._shown) if subsets else ()))

    def _subset_summaries(self, chosen: Shown) -> dict[str, dict[str, Any]]:
        """For each subset, what the JSON has for the whole run, but for the matrix."""

        def own(samples: Samples) -> dict[str, Any]:
            cases = sample_summary(SampleScores(samples, self._known.sample_absent, None), chosen)
            return {**summary(scores_of_subset(samples, None, None)), "per_sample": cases}

        return {str(key): own(samples) for key, samples in self._subsets.items()}


def with_infinity(data: Any) -> Any:
    """Plain data for JSON, which has no infinity. `float` and JavaScript's `Number` read the word."""
    if isinstance(data, dict):
        return {key: with_infinity(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(with_infinity, data))
    return "Infinity" if data == np.inf else data
