"""Gathering what `--html` shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from segscore.confusion import ConfusionMatrix, sample_table
from segscore.report.html.page import Page, Pictures, page_html
from segscore.report.text import HEADLINE_TITLES, SAMPLE_MEANS
from segscore.scoring import formulas
from segscore.scoring.intervals import Resampler, intervals
from segscore.scoring.sample_scores import SampleScores
from segscore.scoring.scores import Scores, plain
from segscore.scoring.summed_score import SummedScore
from segscore.support.arrays import on_host
from segscore.support.errors import COMMAND

_WORST_SAMPLES = 6


def report_page(
    counts: ConfusionMatrix,
    scores: Scores,
    samples: SampleScores | None,
    pictures: Pictures | None,
) -> str:
    """The page, with the intervals that `ConfusionMatrix.interval` gives by default."""
    labels, matrix, missed = counts.labels, on_host(scores.matrix), on_host(scores.missed)
    ends: dict[str, Any] = {}
    if samples is not None and len(samples.ids) > 1:
        table = sample_table(counts, on_host=True)
        resampler = Resampler(table.ids, None, level=0.95, resamples=1000, seed=0)
        pooled = [*HEADLINE_TITLES, "iou", *["group_miou", "group_iou"] * bool(labels.groups)]
        for names, absent in [(pooled, scores.absent), *(([name], samples.absent) for name in SAMPLE_MEANS)]:
            statistics = [SummedScore(name, labels, absent, None) for name in names]
            ends.update(zip(names, map(plain, intervals(table, statistics, resampler)), strict=True))
    cells, shares = np.column_stack([matrix, missed]), formulas.normalized(matrix, missed, "row")
    per_sample = None if samples is None else samples.summary(_WORST_SAMPLES)
    return page_html(Page(labels, scores.summary(COMMAND), cells, shares, per_sample, ends, pictures))
