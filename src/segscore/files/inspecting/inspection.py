"""From two folders to the commands that would score them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from segscore.files.inspecting import datasets
from segscore.files.inspecting.guess import Guess
from segscore.files.inspecting.layouts import Layout, find_layouts, paired
from segscore.files.inspecting.lining_up import Censuses, reading_of
from segscore.files.inspecting.numberings import plain_guesses, why_no_classes
from segscore.files.inspecting.objects import likely_ids
from segscore.files.inspecting.panoptic import JsonFiles, json_files
from segscore.files.inspecting.reading.census import Census
from segscore.files.inspecting.trials import Trial, best, trials
from segscore.files.options import AUTO, FileOptions, check_options
from segscore.files.pairing.listing import Tree
from segscore.files.pairing.pairs import Pairing
from segscore.labels.scheme import NOUNS, SIDES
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
            results = [
                each
                for g in self._guesses(guess, census, layout)
                for each in trials(g, census, layout.pairing)
            ]
            found |= {id(each): (each, census) for each in results if isinstance(each, Trial)}
            errors.append(_why_not(census, results))
        chosen = best([trial for trial, _ in found.values()])
        for trial in chosen:
            if not findings.guesses:
                findings.census = found[id(trial)][1]
            if (outcome := (trial.outcome, tuple(layout.pairing.pairs))) not in self._outcomes:
                self._outcomes.add(outcome)
                each_way = [trial.guess.then(way.conditions[0], way.options) for way in layout.ways]
                findings.guesses += each_way or [trial.guess]
        return None if chosen else errors[0]

    def _guesses(self, base: Guess, census: Census, layout: Layout) -> Iterator[Guess]:
        """What the values could mean."""
        options = check_options(**base.options)
        if options.dataset:
            guesses = list(datasets.encodings(base, options.dataset, census))
        else:
            ids = likely_ids(options, census.excerpts)
            guesses = list(ids.guesses(base)) if ids else []
            if not (ids and ids.is_sure):
                guesses += [*plain_guesses(base, census), *datasets.by_values(base, census)]
        yield from (guess for guess in guesses if self._reads_alike(guess, options, layout.pairing))

    def _reads_alike(self, guess: Guess, before: FileOptions, pairing: Pairing) -> bool:
        """Whether a guess leaves the pairs, and what is read of their files, as they were for the census."""
        if guess.options.get("classes") == AUTO:
            return not before.choices["pred"].scores
        try:
            now = check_options(**guess.options)
            if reading_of(now) != reading_of(before):
                return False
            return (
                all(now.naming(s) == before.naming(s) for s in SIDES)
                or paired(self._roots, guess).pairs == pairing.pairs
            )
        except ValueError:
            return False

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


def _why_not(census: Census, results: list[Trial | ValueError]) -> Exception:
    """The reason to give if none of these results of a census is offered."""
    if refuted := [each for each in results if isinstance(each, Trial) and each.agreement.is_refuted]:
        cause = f"the sides number their classes differently: {refuted[0].agreement.examples()}"
        return InputError(cause, [Remedy("a labels file can give each side its own ids")])
    if why := why_no_classes(census):
        return ValueError(why)
    if errors := [each for each in results if isinstance(each, ValueError)]:
        return errors[0]
    if colored := [NOUNS[side] for side, found in census.sides.items() if found.colors]:
        return ValueError(f"the {colored[0]} has colours, and no colour table is known to be theirs")
    return ValueError("the values fit no usual way of numbering classes; a labels file can say what each is")
