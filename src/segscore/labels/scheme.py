"""What the values in a mask mean: class names, ignored values, maps, groups and colours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any, Literal, TypeAlias, cast, get_args

from segscore.labels.arguments import (
    Color,
    as_color,
    as_int64,
    class_names,
    ignored_values,
    is_collection,
    names_in_order,
    one_or_many,
    whole_number,
)
from segscore.support.errors import abridge

SIDES = ("truth", "pred")
# What messages call each side, and the mask that says which pixels to score.
NOUNS = {"truth": "truth", "pred": "prediction", "mask": "mask"}
ONE_BASED = "one-based"
# The values that stand for white in a mask of 8 or 16 bits.
WHITES = (255, 65535)

Absent: TypeAlias = Literal["skip", "zero", "one", "skip-empty-truth"]
ClassRefs: TypeAlias = int | str | Iterable[int | str]

_FIELDS = (
    *("names", "ignore", "truth_map", "pred_map", "groups", "colors", "absent", "mean_over"),
    *("preset", "truth_ids", "pred_ids"),
)
# These say how counts are averaged or shown, not what they are, so runs that differ in them can be merged.
PRESENTATION = ("absent", "mean_over", "colors")


class Labels:
    """A label scheme: what the values in a mask mean. It never changes, and compares by value.

    In maps, groups and colours, a class may be given by its name or its index.

    Parameters
    ----------
    names : int or list of str
        The number of classes, or their distinct names in order.
    ignore : int or list of int, optional
        Values as the truth stores them. Those pixels are dropped.
    truth_map, pred_map : dict, optional
        From each value that a side stores to its class, or to None for void. By default a value is its
        class's index.
    groups : dict, optional
        From a group's name to its classes. Groups may overlap.
    colors : list or dict, optional
        For RGB files: each class's colour or colours, or a dict from colours to classes and None.
    absent : {"skip", "zero", "one", "skip-empty-truth"}
        How a class that is in neither input enters a mean, by default.
    mean_over : list of str or int, optional
        The classes that enter the means by default, and that measures cover. None is all.
    preset, truth_ids, pred_ids : str, optional
        Where the scheme came from, and how each side is encoded. Outputs state them.

    Raises
    ------
    ValueError
        If names repeat, there are more than 4,096 classes, or a map, group or colour names no class.
    TypeError
        If an argument is of another kind.

    Examples
    --------
    >>> labels = Labels(["road", "car"], truth_map={7: "road", 26: "car", 0: None})
    >>> dict(labels.truth_map)
    {0: None, 7: 0, 26: 1}
    """

    names: tuple[str, ...]
    ignore: tuple[int, ...]
    truth_map: Mapping[int, int | None] | None
    pred_map: Mapping[int, int | None] | None
    groups: Mapping[str, tuple[int, ...]]
    colors: Mapping[Color, int | None]
    absent: Absent
    mean_over: tuple[int, ...] | None
    preset: str | None
    truth_ids: str
    pred_ids: str

    def __init__(
        self,
        names: int | Iterable[str],
        ignore: int | Iterable[int] | None = (),
        truth_map: Mapping[int, int | str | None] | None = None,
        pred_map: Mapping[int, int | str | None] | None = None,
        groups: Mapping[str, ClassRefs] | None = None,
        colors: Mapping[Any, Any] | Sequence[Any] | None = None,
        absent: Absent = "skip",
        *,
        mean_over: ClassRefs | None = None,
        preset: str | None = None,
        truth_ids: str | None = None,
        pred_ids: str | None = None,
    ) -> None:
        vars(self).update(names=class_names(names), groups={})
        vars(self).update(
            ignore=ignored_values(ignore),
            truth_map=self._map("truth_map", truth_map),
            pred_map=self._map("pred_map", pred_map),
            groups=self._groups(groups),
            colors=self._colors(colors),
            absent=check_absent(absent),
            preset=preset,
            truth_ids=truth_ids or ("index" if truth_map is None else "raw"),
            pred_ids=pred_ids or ("index" if pred_map is None else "raw"),
        )
        vars(self)["mean_over"] = self._mean_over(mean_over)  # Last, since it may name groups.

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: int | str) -> int:
        """The index of a class.

        Parameters
        ----------
        name : str or int
            Its name, or its index.

        Returns
        -------
        int

        Raises
        ------
        ValueError
            If there is no such class.

        Examples
        --------
        >>> Labels(["road", "car"]).index("car")
        1
        """
        if isinstance(name, str):
            if name not in self._index_of:
                raise ValueError(f"no class is named {name!r}; the classes are {abridge(self.names)}")
            return self._index_of[name]
        index = whole_number("a class", name)
        if not 0 <= index < len(self):
            raise ValueError(f"class index {index} is outside 0..{len(self) - 1}")
        return index

    def indices(self, classes: ClassRefs) -> tuple[int, ...]:
        """The indices of one class or several.

        Parameters
        ----------
        classes : str, int or a list of them
            Their names or indices, the names of groups, or ranges of indices such as "1-5".

        Returns
        -------
        tuple of int
            Sorted, and each once.

        Raises
        ------
        ValueError
            If there is no such class.

        Examples
        --------
        >>> Labels(["road", "car"]).indices(["car", 0])
        (0, 1)
        >>> Labels(9, groups={"high": [7, 8]}).indices(["1-3", "high"])
        (1, 2, 3, 7, 8)
        """
        return tuple(sorted({index for each in one_or_many(classes) for index in self._meant_by(each)}))

    @cached_property
    def ignored_classes(self) -> frozenset[int]:
        """The classes whose truth values are all ignored. They leave every mean."""
        if self.truth_map is None:
            return frozenset(value for value in self.ignore if 0 <= value < len(self))
        kept = {index for value, index in self.truth_map.items() if value not in self.ignore}
        return frozenset(i for i in self.truth_map.values() if i is not None and i not in kept)

    def replace(self, **changes: Any) -> "Labels":
        """A copy with some arguments changed.

        Parameters
        ----------
        **changes
            Arguments of `Labels`.

        Returns
        -------
        Labels

        Raises
        ------
        ValueError, TypeError
            As `Labels`.

        Examples
        --------
        >>> Labels(3).replace(ignore=255).ignore
        (255,)
        """
        stale = {f"{side}_ids": None for side in SIDES if f"{side}_map" in changes}
        return Labels(**{**self.arguments(), **stale, **changes})

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that make an equal scheme.

        Returns
        -------
        dict

        Examples
        --------
        >>> Labels(**Labels(3).arguments()) == Labels(3)
        True
        """
        values = ((field, getattr(self, field)) for field in _FIELDS)
        return {field: dict(value) if isinstance(value, Mapping) else value for field, value in values}

    def differences(self, other: "Labels") -> dict[str, str]:
        """How two schemes differ.

        Parameters
        ----------
        other : Labels
            The scheme to compare with.

        Returns
        -------
        dict
            For each argument that differs, a phrase that shows how.

        Examples
        --------
        >>> Labels(3).differences(Labels(3, ignore=255))
        {'ignore': 'ignore: () against (255,)'}
        """
        if self is other:
            return {}
        mine, theirs = self.arguments(), other.arguments()
        if self.groups == other.groups:  # Their order matters too: it is the order of per-group counts.
            mine["groups"], theirs["groups"] = tuple(self.groups), tuple(other.groups)
        return {f: f"{f}: {_contrast(mine[f], theirs[f])}" for f in _FIELDS if mine[f] != theirs[f]}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and not self.differences(other)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Labels, **self.arguments()), ()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Labels cannot be changed; use labels.replace({name}=...)")

    def __repr__(self) -> str:
        origin = f", preset {self.preset}" if self.preset else ""
        return f"<Labels: {len(self)} classes ({abridge(self.names)}), ignore={list(self.ignore)}{origin}>"

    @cached_property
    def _hash(self) -> int:
        return hash((self.names, self.ignore, self.truth_ids, self.pred_ids))

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def _meant_by(self, given: int | str) -> Iterable[int]:
        """The classes of one entry of a list.

        A class's name goes before a group's, and both before numbers.
        """
        if not isinstance(given, str) or given in self._index_of:
            return [self.index(given)]
        if given in self.groups:
            return self.groups[given]
        if not (ends := re.fullmatch(r"(\d+)(?: *- *(\d+))?", given)):
            groups = f", and the groups are {abridge(self.groups)}" if self.groups else ""
            raise ValueError(f"no class is named {given!r}; the classes are {abridge(self.names)}{groups}")
        first, last = int(ends[1]), int(ends[2] or ends[1])
        if first > last:
            raise ValueError(f"the range of classes {given} runs backwards")
        codes = {int(name): index for index, name in enumerate(self.names) if name.isdecimal()}
        if len(codes) == len(self) and any(code != index for code, index in codes.items()):
            if not (named := [index for code, index in codes.items() if first <= code <= last]):
                raise ValueError(f"no class is named {given!r}; the classes are {abridge(self.names)}")
            return named
        if any(codes.get(end, end) != end for end in (first, last)):
            raise ValueError(f"the ends of {given} could be names or indices; list the classes by name")
        return range(self.index(first), self.index(last) + 1)

    def _target(self, name: int | str | None) -> int | None:
        return None if name is None else self.index(name)

    def _map(self, what: str, given: Mapping[int, Any] | None) -> Mapping[int, int | None] | None:
        if given is None:
            return None
        if not isinstance(given, Mapping):
            raise TypeError(f"{what} must be a dict from stored values to classes, not {given!r}")
        pairs = {as_int64(f"a key of {what}", value): self._target(name) for value, name in given.items()}
        return MappingProxyType(dict(sorted(pairs.items())))

    def _mean_over(self, given: ClassRefs | None) -> tuple[int, ...] | None:
        indices = None if given is None else self.indices(given)
        if indices == ():
            raise ValueError("the means must be over at least one class")
        return None if indices == tuple(range(len(self))) else indices

    def _groups(self, given: Mapping[str, ClassRefs] | None) -> Mapping[str, tuple[int, ...]]:
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"groups must be a dict from group names to classes, not {given!r}")
        groups = {str(name): self.indices(members) for name, members in (given or {}).items()}
        if empty := [name for name, members in groups.items() if not members]:
            raise ValueError(f"group {empty[0]!r} has no classes")
        return MappingProxyType(groups)

    def _colors(self, given: Mapping[Any, Any] | Sequence[Any] | None) -> Mapping[Color, int | None]:
        if given is not None and not isinstance(given, Mapping):
            if len(given) != len(self):
                raise ValueError(f"colors has {len(given)} entries for {len(self)} classes")
            given = dict(enumerate(given))
        table: dict[Color, int | None] = {}
        for key, value in (given or {}).items():
            name, colors = (value, key) if isinstance(key, tuple) else (key, value)
            single = isinstance(colors, str) or not all(map(is_collection, one_or_many(colors)))
            for color in map(as_color, [colors] if single else colors):
                if table.setdefault(color, self._target(name)) != self._target(name):
                    raise ValueError(f"the colour {color} is given to two classes")
        return MappingProxyType(table)


def as_labels(classes: int | Iterable[str] | Labels, ignore: int | Iterable[int] | None = ()) -> Labels:
    """The scheme that the `classes=` and `ignore=` arguments of the public functions stand for."""
    if not isinstance(classes, Labels | int):
        classes = (
            names_in_order(classes) if is_collection(classes) else as_int64("the number of classes", classes)
        )
    return _interned(classes, (ignore,) if type(ignore) is int else ignored_values(ignore))


@lru_cache(maxsize=64, typed=True)
def _interned(classes: Any, ignore: tuple[int, ...]) -> Labels:
    """One object per scheme, so that `score` in a loop finds its plans already made."""
    if not isinstance(classes, Labels):
        return Labels(classes, ignore)
    return classes.replace(ignore=classes.ignore + ignore) if ignore else classes


def with_ignored_classes(labels: Labels, classes: Sequence[str]) -> Labels:
    """The scheme that also ignores each value that the truth stores for some classes."""
    indices = labels.indices(classes)
    stored = dict(zip(indices, indices, strict=True)) if labels.truth_map is None else labels.truth_map
    return as_labels(labels, [value for value, index in stored.items() if index in indices])


def without_background(labels: Labels, mean_over: ClassRefs | None) -> tuple[int, ...]:
    """The classes of `mean_over`, or else of the labels' own means, less class 0."""
    chosen = (labels.mean_over or range(len(labels))) if mean_over is None else labels.indices(mean_over)
    if not (kept := tuple(index for index in chosen if index)):
        raise ValueError("without the background, the means would be over no class")
    return kept


def background_of(labels: Labels) -> int | None:
    """Class 0, unless it is named as one class among several, such as "road", and enters the means."""
    is_left_out = labels.mean_over is not None and 0 not in labels.mean_over
    return 0 if is_left_out or len(labels) == 2 or is_background_name(labels.names[0]) else None


def is_background_name(name: str) -> bool:
    """Whether the name of class 0 says that it is the background, or says nothing."""
    return name.lower() in ("0", "background")


def ignored_whites(labels: Labels) -> list[int]:
    """The ignored values that would be the foreground of a black and white mask of two classes."""
    plain = len(labels) == 2 and labels.truth_map is None and not labels.ignored_classes
    return [white for white in WHITES if white in labels.ignore] if plain else []


def one_based(labels: Labels, side: str) -> Labels:
    """The scheme for a side, "truth" or "pred", that numbers the classes from 1 and has 0 for void."""
    shifted = {0: None} | {index + 1: index for index in range(len(labels))}
    return labels.replace(**{f"{side}_map": shifted, f"{side}_ids": ONE_BASED})


def check_absent(policy: Any) -> Absent:
    """The policy, if it is one of the four."""
    if policy not in get_args(Absent):
        raise ValueError(f"absent must be one of {abridge(get_args(Absent))}, not {policy!r}")
    return cast(Absent, policy)


def _contrast(mine: Any, theirs: Any) -> str:
    """The first place where two arguments differ."""
    if isinstance(mine, dict) and isinstance(theirs, dict):
        key = next(k for k in (*mine, *theirs) if mine.get(k, "unlisted") != theirs.get(k, "unlisted"))
        return f"{key!r} is {mine.get(key, 'unlisted')} against {theirs.get(key, 'unlisted')}"
    if isinstance(mine, tuple) and isinstance(theirs, tuple) and max(len(mine), len(theirs)) > 8:
        if len(mine) != len(theirs):
            return f"{len(mine)} entries against {len(theirs)}"
        mine, theirs = next(pair for pair in zip(mine, theirs, strict=True) if pair[0] != pair[1])
    return " against ".join("a table" if isinstance(v, dict) else repr(v) for v in (mine, theirs))
