"""What `ConfusionMatrix` and `MultiLabel` share: the ways to score counts per class."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from segscore.labels.scheme import Absent, ClassRefs
from segscore.measures import MEASURES
from segscore.scoring.hints import ignored_foreground
from segscore.scoring.resampling.intervals import Clusters, Method, Resampler, intervals
from segscore.scoring.resampling.summed_score import SummedScore
from segscore.scoring.results.sample_scores import SampleScores
from segscore.scoring.results.scores import Scores, scores_of, scores_of_subset
from segscore.scoring.subsets import By, subsets_of
from segscore.storage.accumulator import Accumulator
from segscore.storage.provenance import require_decided
from segscore.storage.sample_ids import SampleId, nameless_ids, sample_ids
from segscore.support.atomic_write import StrPath, replacing
from segscore.support.errors import PYTHON
from segscore.support.threads import LOCK


class ClassAccumulator(Accumulator):
    """An accumulator of hits, true and predicted pixels per class, pooled and per sample."""

    _MEASURES = MEASURES

    def scores(self, absent: Absent | None = None, mean_over: ClassRefs | None = None) -> Scores:
        """The scores of everything counted so far, pooled over the samples.

        Parameters
        ----------
        absent : {"skip", "zero", "one", "skip-empty-truth"}, optional
            How a class that is in neither input enters a mean. By default, as the labels say.
        mean_over : list of str or int, optional
            The classes that enter the means, by name or index. By default, as the labels say.

        Returns
        -------
        Scores

        Raises
        ------
        ValueError
            If no pixel was scored; if merged runs disagree on a default that is not named here; or if an
            earlier update on a GPU met a value that cannot be counted.

        Examples
        --------
        >>> import segscore
        >>> cm = segscore.ConfusionMatrix(3)
        >>> cm.update(truth=[0, 1], pred=[0, 1])
        >>> cm.scores().miou, cm.scores("zero", mean_over=[1, 2]).miou
        (1.0, 0.5)
        """
        scores = scores_of(self._state, absent, mean_over)
        self._warn_of_ignored_foreground()
        return scores

    def sample_scores(self, absent: Absent = "skip", mean_over: ClassRefs | None = None) -> SampleScores:
        """The scores of each sample, including those of the measures.

        Parameters
        ----------
        absent : {"skip", "zero", "one", "skip-empty-truth"}
            As in `scores`, but it does not follow the labels: a benchmark's policy is meant for the whole
            set, and not for one image.
        mean_over : list of str or int, optional
            As in `scores`.

        Returns
        -------
        SampleScores

        Raises
        ------
        ValueError
            As `scores`; and if there are no measures and some update had no `ids`.

        Examples
        --------
        >>> import segscore
        >>> cm = segscore.ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1], [1, 1]], pred=[[0, 1], [0, 0]], ids=["a", "b"])
        >>> cm.sample_scores().mean("dice", first="classes")
        0.5
        """
        require_decided(self._state.provenance.undecided, absent, mean_over, len(self.labels))
        self._warn_of_ignored_foreground()
        return SampleScores(self._state.scored_samples(), absent, mean_over)

    def scores_by(
        self, by: By, absent: Absent | None = None, mean_over: ClassRefs | None = None
    ) -> dict[Hashable, Scores]:
        """The pooled scores of each subset of the samples, such as each city or site.

        Parameters
        ----------
        by : function, dict or str
            From a sample's id to its subset. A string is a regular expression: its match, or its first group,
            in the path of the sample's truth below its folder, or else in its id.
        absent, mean_over : optional
            As in `scores`.

        Returns
        -------
        dict
            `Scores` by subset, in NumPy. They equal those of a run on that subset alone, but have no matrix.
            A subset in which no pixel was scored is left out.

        Raises
        ------
        ValueError
            As `sample_scores`; and if a sample has no id, or is in no subset.

        Examples
        --------
        >>> import segscore
        >>> cm = segscore.ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1], [0, 1]], pred=[[0, 1], [0, 0]], ids=["day_1", "night_1"])
        >>> {name: scores.miou for name, scores in cm.scores_by("^[a-z]+").items()}
        {'day': 1.0, 'night': 0.25}
        """
        undecided = self._state.provenance.undecided - {"sample_absent"}
        require_decided(undecided, absent, mean_over, len(self.labels))
        subsets = subsets_of(self._state.scored_samples(on_host=True), by)
        self._warn_of_ignored_foreground()
        return {key: scores_of_subset(samples, absent, mean_over) for key, samples in subsets.items()}

    def interval(
        self,
        score: str = "miou",
        *,
        level: float = 0.95,
        seed: int = 0,
        resamples: int = 1000,
        clusters: Clusters | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
        method: Method = "jackknife",
    ) -> tuple[float, float] | tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The confidence interval of a score, from resampling the samples.

        Parameters
        ----------
        score : str
            The name of a score. A class mean or a per-class score may follow "sample_", "group_" or both,
            as in "sample_mean_dice".
        level : float
            The confidence level.
        seed : int
            The same seed gives the same result, in whatever order named samples were counted.
        resamples : int
            How many draws to make.
        clusters : dict or function, optional
            From a sample's id to its patient, video or site. Such samples are resampled together.
        absent, mean_over : optional
            As in `scores`, or as in `sample_scores` for a "sample_" name.
        method : {"jackknife", "percentile"}
            The default allows for rare classes, and for a failure that the samples happen not to hold.
            "percentile" is the plain bootstrap, which does neither.

        Returns
        -------
        (low, high)
            Floats for a headline score, and NumPy arrays of shape (classes,) for a per-class one.

        Raises
        ------
        ValueError
            As `sample_scores`; and if there are fewer than two samples or clusters, or the score is unknown
            or was not measured.

        Examples
        --------
        >>> import segscore
        >>> cm = segscore.ConfusionMatrix(2)
        >>> cm.update(truth=[[0, 1]] * 100, pred=[[0, 1], [0, 0]] * 50, ids=range(100))
        >>> [round(end, 1) for end in cm.interval("pixel_accuracy")]
        [0.7, 0.8]
        """
        summed = SummedScore(score, self.labels, self.measures, absent, mean_over)
        summed.require_decided(self._state.provenance.undecided)
        samples = self._state.scored_samples(on_host=True)
        summed.require_measured(samples)
        resampler = Resampler(samples.ids, clusters, level, resamples, seed, method)
        [(low, high)] = intervals(samples, [summed], resampler)
        return (float(low), float(high)) if summed.is_headline else (low, high)

    def report(
        self,
        path: StrPath,
        *,
        scores: str | Iterable[str] = (),
        by: By | None = None,
        title: str | None = None,
        absent: Absent | None = None,
        mean_over: ClassRefs | None = None,
    ) -> None:
        """Write the HTML report: one page that loads nothing. Counts from `evaluate` get pictures too.

        Parameters
        ----------
        path : str or path
            The file appears whole or not at all.
        scores : str or list of str, optional
            The scores to show, by the names of `interval`, in place of the usual ones.
        by : function, dict or str, optional
            Adds a table of subsets, as in `scores_by`.
        title : str, optional
            The page's heading, in place of the run's own title.
        absent, mean_over : optional
            As in `scores`. `absent` holds for the per-sample means too.

        Raises
        ------
        ValueError
            As `scores`; and if a score is unknown or was not measured.
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import segscore
        >>> cm = segscore.ConfusionMatrix(2)
        >>> cm.update(truth=[0, 1, 1], pred=[0, 1, 0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cm.report(f"{folder}/report.html")
        ...     "mIoU" in pathlib.Path(folder, "report.html").read_text("utf-8")
        True
        """
        from segscore.scoring.outputs.run_outputs import RunOutputs

        asked = [scores] if isinstance(scores, str) else list(scores)
        page = RunOutputs(self._state.with_defaults(absent, mean_over, title), asked, PYTHON, by).html()
        self._warn_of_ignored_foreground()
        with replacing(path) as file:
            file.write(page.encode())

    def __repr__(self) -> str:
        measures = f", measures={list(self.measures)}" if self.measures else ""
        return f"<{type(self).__name__}: {len(self.labels)} classes, backend={self.backend}{measures}>"

    def _sample_ids(
        self, ids: Iterable[str | int] | None, truth: object, spacing: object
    ) -> list[SampleId] | None:
        """The ids of an update, or None if it keeps no counts per sample."""
        has_measures = bool(self._state.measures)
        if spacing is not None and not has_measures:
            raise ValueError(
                f"spacing= is for measures, and there are none; pass measures= to {type(self).__name__}"
            )
        if ids is not None:
            return sample_ids(ids)
        return nameless_ids(truth) if has_measures else None

    def _warn_of_ignored_foreground(self) -> None:
        """The warning points at whoever called the caller. Files were judged as they were read."""
        state = self._state
        if state.may_ignore_foreground and not state.provenance.coverage:
            with LOCK:
                doubt = ignored_foreground(self.labels, state.table.counts()[:2, :3], state.provenance.pixels)
            if doubt:
                warnings.warn(str(doubt), stacklevel=3)
