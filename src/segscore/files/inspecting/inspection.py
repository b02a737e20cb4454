"""From two folders to the commands that would score them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from segscore.files.inspecting import datasets
from segscore.files.inspecting.agreement import examples
from segscore.files.inspecting.arranging.layouts import Layout, find_layouts, with_same_pairs
from segscore.files.inspecting.arranging.lining_up import Censuses, reading_of
from segscore.files.inspecting.guess import Guess
from segscore.files.inspecting.numberings import plain_guesses, why_no_classes
from segscore.files.inspecting.objects import likely_ids
from segscore.files.inspecting.panoptic import JsonFiles, json_files
from segscore.files.inspecting.reading.census import Census
from segscore.files.inspecting.renumbering import Renumbering, StoredNumbers
from segscore.files.inspecting.trials import Trial, best, trials
from segscore.files.options import AUTO, FileOptions, check_options
from segscore.files.pairing.listing import Tree
from segscore.files.pairing.pairs import Pairing
from segscore.labels.scheme import NOUNS, ONE_BASED, SIDES
from segscore.support.errors import InputError, Remedy

# Stands in for the classes while files are paired and read, which are the same under any number.
_NO_DATASET = Guess({"classes": 2})


@dataclass
class Findings:
    """What `inspect` found."""

    roots: Mapping[str, str]  # The truth, and the prediction if there is one.
    guesses: list[Guess] = field(default_factory=list)  # Each reading that the data allow.
    # For the first of those, or else for the attempt that got furthest.
    pairing: Pairing | None = None
    census: Census | None = None
    error: Exception | None = None  # Why there is no guess.
    lists: list[str] = field(default_factory=list)  # The label lists nearby.
    presets: list[str] = field(default_factory=list)  # Those that the names of the files speak for.
    misfits: dict[str, Exception] = field(default_factory=dict)  # Of both, those that do not fit, and why.
    json: JsonFiles | None = None  # In place of a census, for COCO's panoptic format.


def inspect(truth: str, pred: str | None, threads: int | None = None) -> Findings:
    """Read the files. Plain numbers are tried only if no label list nearby, and no preset by name, fits."""
    roots = {side: root for side, root in zip(SIDES, (truth, pred), strict=True) if root is not None}
    if json := json_files(roots):
        return _of_json(json)
    folders = [root for root in roots.values() if Path(root).is_dir()]
    tree = Tree(truth, folders) if truth in folders else None
    search = _Search(roots, tree, threads)
    found = search.findings
    found.lists, found.presets = datasets.lists_nearby(roots, tree), datasets.presets_by_name(truth, tree)
    certain = [name for name in found.presets if name in datasets.NEVER_PLAIN]
    others = [name for name in found.presets if name not in certain]
    for option, names in (("preset", certain), ("labels", found.lists), ("preset", others)):
        for name in names:
            if error := search.add(Guess({option: name}).then(f"if the classes are those of {name}", {})):
                found.misfits[name] = error
        if found.guesses:
            return found
    if certain:
        found.error = found.misfits.pop(certain[0])
    else:
        found.error = search.add(_NO_DATASET)
    if found.error and not found.census:
        search.look_at_each_side()
    return found


def _of_json(json: JsonFiles) -> Findings:
    try:
        pairing, guesses = json.paired()
    except ValueError as error:
        return Findings(json.roots, error=error, json=json)
    return Findings(json.roots, guesses, pairing, json=json)


class _Search:
    """Tries one source of classes after another, and reads no set of files twice."""

    def __init__(self, roots: Mapping[str, str], tree: Tree | None, threads: int | None) -> None:
        self.findings = Findings(roots)
        self._roots, self._tree, self._censuses = roots, tree, Censuses(threads)
        self._outcomes: set[Hashable] = set()

    def add(self, source: Guess) -> Exception | None:
        """Add the guesses that start from this one, or return why there are none."""
        try:
            layouts = find_layouts(self._roots, source, self._tree)
        except ValueError as error:
            return error
        results = [self._add_layout(layout) for layout in layouts]
        return results[0] if all(results) else None

    def _add_layout(self, layout: Layout) -> Exception | None:
        findings = self.findings
        errors: list[Exception] = []
        found: dict[int, tuple[Trial, Census]] = {}
        for guess, census in self._censuses.under(layout.guess, layout.pairing):
            if not findings.guesses:
                findings.pairing = layout.pairing
                findings.census = census if isinstance(census, Census) else findings.census
            if not isinstance(census, Census):
                errors.append(census)
                continue
            guesses, renumbering = self._guesses(guess, census, layout)
            results = [each for one in guesses for each in trials(one, census, layout.pairing)]
            found |= {id(each): (each, census) for each in results if isinstance(each, Trial)}
            errors.append(_why_not(census, results, renumbering))
        chosen = best([trial for trial, _ in found.values()])
        for trial in chosen:
            if not findings.guesses:
                findings.census = found[id(trial)][1]
            if (outcome := (trial.outcome, tuple(layout.pairing.pairs))) not in self._outcomes:
                self._outcomes.add(outcome)
                guess = _with_doubts(trial) if len(chosen) == 1 and "pred" in self._roots else trial.guess
                with_ways = [guess.then(way.conditions[0], way.options) for way in layout.ways]
                findings.guesses += with_ways or [guess]
        return None if chosen else errors[0]

    def _guesses(self, base: Guess, census: Census, layout: Layout) -> tuple[list[Guess], Renumbering | None]:
        """What the values could mean; and without a dataset, how each side has numbers of its own."""
        options, stored = check_options(**base.options), StoredNumbers(census)
        renumbering = stored.renumbering()
        if options.dataset:
            guesses = list(datasets.encodings(base, options.dataset, census))
        else:
            ids = likely_ids(options, census.excerpts)
            guesses = list(ids.guesses(base)) if ids else []
            if not (ids and ids.is_sure):
                guesses += [*plain_guesses(base, census, renumbering), *datasets.by_values(base, census)]
        checked = []
        for guess in guesses:
            one_based = [side for side in SIDES if guess.options.get(f"{side}_ids") == ONE_BASED]
            if one_based and stored.share_a_background:
                continue
            if "truth" in one_based and stored.is_mostly_zero and not (renumbering and renumbering.step < 0):
                # Where a preset's own 0 is void, so much of it is no surprise.
                is_void = options.dataset and (options.dataset.raw.truth_map or {}).get(0, 0) is None
                guess = guess._replace(needs_company=not is_void)
            checked.append(self._reading_alike(guess, options, layout.pairing))
        return list(filter(None, checked)), None if options.dataset else renumbering

    def _reading_alike(self, guess: Guess, before: FileOptions, pairing: Pairing) -> Guess | None:
        """The guess, if it can leave the pairs and what is read of them as they were for the census."""
        if guess.options.get("classes") == AUTO:
            return None if before.choices["pred"].scores else guess
        try:
            now = check_options(**guess.options)
        except ValueError:
            return None
        if reading_of(now) != reading_of(before):
            return None
        lost = {side: before.naming(side) for side in SIDES if now.naming(side) != before.naming(side)}
        return with_same_pairs(self._roots, guess, lost, pairing) if lost else guess

    def look_at_each_side(self) -> None:
        """Take the census of each side alone, for files that do not pair or do not line up."""
        sides = {}
        for side, root in self._roots.items():
            tree = Tree(root, ()) if Path(root).is_dir() else None
            try:
                pairing = find_layouts({"truth": root}, _NO_DATASET, tree)[0].pairing
            except ValueError:
                continue
            if isinstance(census := next(self._censuses.under(_NO_DATASET, pairing))[1], Census):
                sides[side] = census.sides["truth"]
        self.findings.census = Census(sides, [], set()) if sides else None


def _with_doubts(trial: Trial) -> Guess:
    """The guess of a trial that has no rival, with what speaks against it."""
    if trial.confusions:
        return trial.guess.noting(f"{examples(trial.confusions)}, which is taken for the model's error")
    if not (trial.agreement.kept or trial.agreement.found) and trial.agreement.classes > 1:
        doubt = (
            "the prediction is hardly better than chance, so nothing shows that the sides are numbered alike"
        )
        return trial.guess.noting(doubt)
    return trial.guess


def _why_not(census: Census, results: list[Trial | ValueError], renumbering: Renumbering | None) -> Exception:
    """The reason to give if none of these results of a census is offered."""
    if why := why_no_classes(census):
        return ValueError(why)
    tried = [each for each in results if isinstance(each, Trial)]
    if not renumbering and tried and all(each.agreement.is_refuted for each in tried):
        renumbering = Renumbering(tried[0].confusions)
    if renumbering:
        own_ids = Remedy("a labels file can give each side its own ids")
        return InputError(
            renumbering.cause, [own_ids, Remedy("if the model is at fault, give eval the classes")]
        )
    if errors := [each for each in results if isinstance(each, ValueError)]:
        return errors[0]
    if colored := [NOUNS[side] for side, found in census.sides.items() if found.colors]:
        return ValueError(f"the {colored[0]} has colours, and no colour table is known to be theirs")
    return ValueError("the values fit no usual way of numbering classes; a labels file can say what each is")
