"""Gathering what the outputs of a run show, as the plain data that `report` takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from segscore.report.csv import csv_chunks
from segscore.report.terminal import matrix_text, samples_text, scores_text
from segscore.scoring.availability import measured_scores, require_measured, settings_of, unit_of
from segscore.scoring.catalogue import PER_CLASS
from segscore.scoring.counts import Counts, normalized
from segscore.scoring.intervals import Resampler, intervals
from segscore.scoring.means import mean_classes
from segscore.scoring.names import COLUMNS, ScoreName, shown
from segscore.scoring.results.sample_scores import SampleScores, sample_summary
from segscore.scoring.results.scores import scores_of, summary
from segscore.scoring.summed_score import SummedScore
from segscore.storage.columns import COUNTS
from segscore.storage.provenance import DROP_REASONS
from segscore.storage.sample_ids import shown_ids
from segscore.storage.state import State
from segscore.support.arrays import AnyArray, on_host, plain
from segscore.support.errors import Spelling

if TYPE_CHECKING:
    from segscore.report.html.page import Pictures

_WORST_ON_A_PAGE = 6


class RunOutputs:
    """The text, JSON, CSV and HTML of one run, under its own defaults.

    `asked` names the scores to show, and `spelling` is how a hint writes options.
    """

    def __init__(self, state: State, asked: Sequence[str], spelling: Spelling) -> None:
        known = state.provenance
        self._state, self._coverage, self._measured = state, known.coverage, known.measured
        self._scores = scores_of(state, None, None)
        self.summary = summary(self._scores, spelling)
        in_means = mean_classes(state.labels, None)
        for name in map(ScoreName.parse, asked):  # Refused now, before anything is written.
            require_measured(name.score, state.labels, known.measured, in_means)
        measured = measured_scores(known.measured, in_means)
        self._shown = shown(asked, measured)
        # What is asked for only adds to the JSON and the CSV.
        self._in_json = shown([*measured, *asked])
        self._in_csv = shown([*measured_scores(known.measured), *asked])
        self._samples = None
        if state.sample_count or self._shown.sample_columns:
            self._on_host = state.scored_samples(on_host=True)
            self._samples = SampleScores(self._on_host, known.sample_absent, None)

    def text(self) -> list[str]:
        """The blocks that a terminal shows."""
        scores, samples = self._scores, self._samples
        blocks = [
            *matrix_text(scores.names, scores.matrix, scores.missed),
            scores_text(self.summary, self._shown),
        ]
        if samples and (len(samples.ids) > 1 or self._shown.sample_columns):
            blocks.append(samples_text(sample_summary(samples, self._shown), self._shown))
        return blocks

    def json(self) -> dict[str, Any]:
        """`Scores.to_dict`, and under "per_sample" the means of any per-sample score."""
        data = {**self.summary, "matrix": plain(self._scores.matrix)}
        if self._samples and self._in_json.sample_columns:
            data["per_sample"] = _with_infinity(sample_summary(self._samples, self._in_json))
        return data

    def csv(self) -> Iterator[bytes]:
        """One row per sample and class."""
        return csv_chunks(self._scores.names, shown_ids(self._on_host.ids), self._csv_columns())

    def html(self, pictures: Pictures | None = None) -> str:
        """The page, with the intervals that `ConfusionMatrix.interval` gives by default."""
        from segscore.report.html.page import Page, page_html  # Loads Pillow.

        matrix, missed = on_host(self._scores.matrix), on_host(self._scores.missed)
        page = Page(
            labels=self._state.labels,
            shown=self._shown,
            summary=self.summary,
            counts=np.column_stack([matrix, missed]),
            shares=normalized(matrix, missed, "row"),
            samples=sample_summary(self._samples, self._shown, _WORST_ON_A_PAGE) if self._samples else None,
            intervals=self._intervals(self._samples) if self._samples and len(self._samples.ids) > 1 else {},
            pictures=pictures,
        )
        return page_html(page)

    def _intervals(self, samples: SampleScores) -> dict[str, Any]:
        """Of each headline, and of the first column. Pooled scores share one pass over the samples."""
        labels, first = self._state.labels, next(iter(self._shown.columns))
        pooled = [*self._shown.headlines, first, *(["group_miou", f"group_{first}"] if labels.groups else [])]
        passes = [
            (list(names), self._scores.absent) for _, names in groupby(sorted(pooled, key=_terms), _terms)
        ]
        passes += [([name], samples.absent) for name in self._shown.sample_means]
        resampler = Resampler(self._on_host.ids, None, level=0.95, resamples=1000, seed=0)
        ends: dict[str, Any] = {}
        for names, absent in passes:
            scores = [SummedScore(name, labels, absent, None) for name in names]
            ends.update(zip(names, map(plain, intervals(self._on_host, scores, resampler)), strict=True))
        return ends

    def _csv_columns(self) -> Iterator[dict[str, AnyArray]]:
        """For each block of samples, the columns by name. Each broadcasts to samples by classes."""
        samples, coverage, start = self._on_host, self._coverage, 0
        names = {**self._in_csv.columns, **self._in_csv.sample_columns}
        more = [PER_CLASS[name] for name in names if name not in COLUMNS]
        settings = settings_of(names, self._measured)
        for block in samples.blocks:
            counts, rows = Counts.of_samples(block, samples.labels), block[COUNTS]
            columns = {name: PER_CLASS[name].formula(counts) for name in COLUMNS}
            pixels = {"intersection": counts.hits, "truth": counts.truth, "pred": counts.pred}
            columns |= {name: values.astype(rows.dtype) for name, values in pixels.items()}
            if coverage:
                dropped = coverage.dropped[start : start + len(rows)]
                columns |= {f"dropped_{why}": dropped[:, [k]] for k, why in enumerate(DROP_REASONS)}
                columns["files_passed_over"] = np.array(sum(coverage.passed_over.values()))
            columns |= {score.name: score.formula(counts) for score in more}
            columns |= {f"{s.unit}_unit": np.array(unit_of(s, self._measured)) for s in more if s.unit}
            settings.pop("unit", None)
            columns |= {name: counts.columns.get(name, np.array(text)) for name, text in settings.items()}
            start += len(rows)
            yield {name: np.broadcast_to(values, counts.hits.shape) for name, values in columns.items()}


def _terms(name: str) -> tuple[str, ...]:
    """What a pooled score sums besides the counts. Scores that agree in it can share a pass."""
    return ScoreName.parse(name).score.totals


def _with_infinity(data: Any) -> Any:
    """Plain data for JSON, which has no infinity. `float` and JavaScript's `Number` read the word."""
    if isinstance(data, dict):
        return {key: _with_infinity(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_with_infinity, data))
    return "Infinity" if data == np.inf else data
