"""The file of saved counts, which `save` writes and `load` reads. docs/counts-format.md defines it."""

from __future__ import annotations

import json
import operator
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, BinaryIO, get_args

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from segscore.backends.form import MATRIX, Form, Kind, form_of
from segscore.backends.inputs.lookup import lookup_of
from segscore.labels.scheme import Labels, check_absent
from segscore.storage.columns import COUNTS, Measure, kinds_of, name_of
from segscore.storage.measured import Measured
from segscore.storage.origin import SCORE_UNIT, Origin
from segscore.storage.provenance import DROP_REASONS, PASS_REASONS, UNCOVERED, Coverage, Provenance
from segscore.storage.state import Snapshot
from segscore.support.arrays import plain

# Format 2 is format 1 with the columns of measures, or a table of another form. Only such files get it.
FORMAT, VERSION = "segscore-counts", 2

_MANIFEST = "segscore.json"
_DTYPES = ("<i4", "<i8", "<f8")


class _RefusalError(Exception):
    """The file is sound, but not ours to read."""


def write(file: BinaryIO, saved: Snapshot, compress: bool = True) -> None:
    """Write a snapshot in the oldest format that holds all of it."""
    classes, known = len(saved.labels), saved.provenance
    counts = np.zeros((classes, classes + 1), np.int64) if saved.counts is None else saved.counts
    manifest, no_rows = _manifest_of(saved), np.zeros((0, _sample_width(saved.labels, saved.form)), np.int32)
    if saved.form == MATRIX:
        arrays = {"matrix": [counts[:classes, :classes]], "missed": [counts[:classes, classes]]}
    else:
        rows = _filled_rows(saved)
        arrays = {"table_rows": [rows], "table": [counts[rows] if rows.size else np.zeros((0, 4), np.int64)]}
        manifest["form"] = {**saved.form._asdict(), "rows": len(rows)}
    arrays["samples"] = [block[COUNTS] for block in saved.blocks] or [no_rows]
    if saved.ids:
        arrays |= {f"columns/{name}": [b[name] for b in saved.blocks] for name in kinds_of(saved.measures)}
    if known.coverage:
        arrays["dropped"] = [known.coverage.dropped]
        if known.coverage.uncovered is not None:
            arrays["uncovered"] = [known.coverage.uncovered]
    if known.pixels and not counts[1:classes, :classes].any():
        manifest["pixels_given"] = min(known.pixels, 2**63)
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest).encode())
        for name, blocks in arrays.items():
            _write_array(archive, name, blocks)


def _sample_width(labels: Labels, form: Form) -> int:
    return lookup_of(labels, form=form).sample_width


def _filled_rows(saved: Snapshot) -> NDArray[np.int64]:
    """The rows of a table of four columns that hold anything, less the ignored rows of channels."""
    if saved.counts is None:
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(saved.counts[:, 0] + saved.counts[:, 1] + saved.counts[:, 2]).astype(np.int64)
    return rows if saved.form.bins else rows[rows % 4 < 2]


def _manifest_of(saved: Snapshot) -> dict[str, Any]:
    known = saved.provenance
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "version": 2 if saved.measures or saved.form != MATRIX or None in saved.ids else 1,
        "labels": _labels_to_json(saved.labels),
        "samples": {"complete": saved.complete, "ids": saved.ids},
    }
    if known.sample_absent != "skip" or known.undecided:
        manifest["defaults"] = {"sample_absent": known.sample_absent, "undecided": sorted(known.undecided)}
    if coverage := known.coverage:
        passed_over, length = dict(coverage.passed_over), len(coverage.dropped)
        manifest["coverage"] = {"files": coverage.files, "passed_over": passed_over, "rows": length}
        manifest["coverage"] |= coverage.missing()
        if coverage.uncovered is not None:
            manifest["coverage"]["aligned"] = True
    origin = known.origin
    if origin.title is not None or origin.sources:
        manifest["origin"] = {
            "title": origin.title,
            "sources": origin.sources,
            "paths": [origin.paths.get(each) for each in saved.ids],
            "has_volumes": origin.has_volumes,
        }
    if saved.measures:
        manifest["measures"] = [{"name": name_of(each), "settings": asdict(each)} for each in saved.measures]
    if measured := known.measured:
        totals = {name: plain(total) for name, total in measured.totals.items()}
        covered = {"unit": measured.unit, "axes": measured.axes, "classes": sorted(measured.classes)}
        manifest["measured"] = {**covered, "totals": totals, "ranges": measured.ranges}
    return manifest


def _write_array(archive: zipfile.ZipFile, name: str, blocks: Sequence[NDArray[Any]]) -> None:
    """Blocks as one array, without joining them, which would double their memory."""
    dtype = np.result_type(*{block.dtype for block in blocks}).newbyteorder("<")
    shape = (sum(map(len, blocks)), *blocks[0].shape[1:])
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        npy.write_array_header_1_0(member, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for block in blocks:
            member.write(np.ascontiguousarray(block, dtype).reshape(-1).data)


def read(file: BinaryIO, name: object, measures: Mapping[str, type[Measure]]) -> Snapshot:
    """Read any format up to `VERSION`. `name` is for errors, and `measures` are those that it may hold."""
    try:
        if file.read(2) != b"PK":
            raise _RefusalError("is not a file of segscore counts; those come from save() or --save")
        with zipfile.ZipFile(file) as archive:
            return _snapshot(archive, _manifest(archive), measures)
    except _RefusalError as reason:
        raise ValueError(f"{name} {reason}") from None
    except MemoryError:
        raise
    except Exception as error:  # On bad bytes, zipfile, json and NumPy raise a dozen kinds between them.
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{name} is damaged or cut short: {cause or 'it ends early'}") from None


def _manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _RefusalError("is a ZIP archive, but not a file of segscore counts")
    if type(version := manifest["version"]) is not int or version < 1:
        raise ValueError(f"its format is numbered {version!r}")
    if version > VERSION:
        raise _RefusalError(f"is in format {version}, and this segscore reads up to {VERSION}; upgrade it")
    return manifest


def _snapshot(
    archive: zipfile.ZipFile, manifest: dict[str, Any], kinds: Mapping[str, type[Measure]]
) -> Snapshot:
    labels, known = _labels_from_json(manifest["labels"]), _provenance(archive, manifest)
    listed = manifest.get("measures", ()) if manifest["version"] > 1 else ()
    measures = tuple(_measure(each, kinds) for each in listed)
    ids, complete = manifest["samples"]["ids"], manifest["samples"]["complete"]
    if type(ids) is not list or type(complete) is not bool:
        raise ValueError("its list of samples is malformed")
    named = [each for each in ids if each is not None] if manifest["version"] > 1 else ids
    if not set(map(type, named)) <= {str, int}:
        raise ValueError("its list of samples is malformed")
    if len(set(named)) < len(named):
        raise ValueError("a sample id occurs twice")
    classes = len(labels)
    form = _form(manifest["form"], classes) if manifest["version"] > 1 and "form" in manifest else MATRIX
    if form == MATRIX:
        counts = np.column_stack(
            [_counts(archive, "matrix", (classes, classes)), _counts(archive, "missed", (classes,))]
        )
    else:
        filled = _counts(archive, "table", (manifest["form"]["rows"], 4))
        counts = np.zeros((form.layers * form.layer_shape(4)[0], 4), np.promote_types(filled.dtype, np.int64))
        counts[_counts(archive, "table_rows", (len(filled),))] = filled
    block = {COUNTS: _counts(archive, "samples", (len(ids), _sample_width(labels, form)))}
    if measures and ids:
        shape = len(ids), classes + len(labels.groups)
        for name, kind in kinds_of(measures).items():
            # Marks are optional.
            is_absent = kind == "mark" and f"columns/{name}.npy" not in archive.namelist()
            block[name] = np.full(shape, np.nan) if is_absent else _array(archive, f"columns/{name}", shape)
    if "origin" in manifest:
        known = known._replace(origin=_origin(manifest["origin"], ids))
    if measures and "measured" in manifest:
        known = known._replace(measured=_measured(manifest["measured"], measures, labels))
    return Snapshot(labels, counts, complete, ids, [block], measures, known, form)


def _form(stored: dict[str, Any], classes: int) -> Form:
    kind, ignored = stored["kind"], tuple(tuple(map(operator.index, each)) for each in stored["ignored"])
    if kind not in get_args(Kind)[1:]:
        raise _RefusalError(f"holds counts of the kind {kind!r}, which this segscore lacks; upgrade it")
    form = Form(kind, operator.index(stored["layers"]), operator.index(stored["bins"]), ignored)
    if form != form_of(kind, classes, form.bins, ignored):
        raise ValueError(f"its table does not fit its {classes} classes")
    return form


def _origin(stored: dict[str, Any], ids: Sequence[Any]) -> Origin:
    sources = tuple(
        {"truth": str(each["truth"]), "pred": str(each["pred"]), "options": dict(each["options"])}
        | ({SCORE_UNIT: str(each[SCORE_UNIT])} if SCORE_UNIT in each else {})
        for each in stored["sources"]
    )
    paths = {each: str(path) for each, path in zip(ids, stored["paths"], strict=True) if path is not None}
    return Origin(stored["title"] and str(stored["title"]), sources, paths, bool(stored["has_volumes"]))


def _measured(stored: dict[str, Any], measures: tuple[Measure, ...], labels: Labels) -> Measured:
    kinds, width = kinds_of(measures), len(labels) + len(labels.groups)
    totals = {
        n: np.array(stored["totals"][n], np.float64).reshape(width) for n in kinds if kinds[n] == "total"
    }
    ends = {name: stored["ranges"][name] for name in kinds if kinds[name] == "setting"}
    ranges = {name: (float(low), float(high)) for name, (low, high) in ends.items()}
    classes = frozenset(labels.indices(stored["classes"]))
    return Measured(measures, str(stored["unit"]), operator.index(stored["axes"]), classes, totals, ranges)


def _measure(stored: dict[str, Any], kinds: Mapping[str, type[Measure]]) -> Measure:
    if stored["name"] not in kinds:
        raise _RefusalError(f"holds the measure {stored['name']!r}, which this segscore lacks; upgrade it")
    return kinds[stored["name"]](**stored["settings"])


def _provenance(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Provenance:
    """What the optional keys of format 1 say."""
    coverage, defaults = None, manifest.get("defaults", {})
    if stored := manifest.get("coverage"):
        passed_over = {why: operator.index(stored["passed_over"][why]) for why in PASS_REASONS}
        dropped = _counts(archive, "dropped", (stored["rows"], len(DROP_REASONS)))
        uncovered = (
            _counts(archive, "uncovered", (stored["rows"], len(UNCOVERED))) if stored.get("aligned") else None
        )
        coverage = Coverage(operator.index(stored["files"]), passed_over, dropped, uncovered)
        if missing := stored.get("missing_predictions"):
            skipped, empty = (operator.index(missing[way]) for way in ("skipped", "empty"))
            coverage = coverage._replace(skipped=skipped, empty=empty)
    policy, undecided = check_absent(defaults.get("sample_absent", "skip")), defaults.get("undecided", ())
    return Provenance(coverage, policy, frozenset(undecided), manifest.get("pixels_given", 0))


def _counts(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    array = _array(archive, name, shape)
    if not (array.min(initial=0) >= 0 and np.isfinite(array.max(initial=0))):
        raise ValueError(f"{name}.npy holds a negative, infinite or NaN count")
    return array


def _array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """One member. Its header is checked first, so that a damaged one cannot ask for all memory."""
    if f"{name}.npy" not in archive.namelist():
        raise KeyError(f"{name}.npy")
    with archive.open(f"{name}.npy") as member:
        npy.read_magic(member)
        found, _, dtype = npy.read_array_header_1_0(member)
        if found != shape or dtype.str not in _DTYPES:
            raise ValueError(f"{name}.npy holds {dtype} of shape {found}, not counts of shape {shape}")
        member.seek(0)
        array: NDArray[Any] = npy.read_array(member, allow_pickle=False)
        if member.read(1):  # Reading to the end is also what makes zipfile verify the checksum.
            raise ValueError(f"{name}.npy is longer than its header says")
    return array


# The fields are spelled out, so that a change to `Labels` cannot change the format unseen.
_PLAIN_FIELDS = ("names", "ignore", "absent", "preset", "truth_ids", "pred_ids")
_PAIR_FIELDS = ("truth_map", "pred_map", "groups", "colors")
_OPTIONAL_FIELDS = ("mean_over",)


def _labels_to_json(labels: Labels) -> dict[str, Any]:
    """Mappings become lists of pairs, since JSON's keys are unordered strings."""
    fields = labels.arguments()
    pairs = {name: None if fields[name] is None else list(fields[name].items()) for name in _PAIR_FIELDS}
    optional = {name: fields[name] for name in _OPTIONAL_FIELDS if fields[name] is not None}
    return {name: fields[name] for name in _PLAIN_FIELDS} | pairs | optional


def _labels_from_json(stored: dict[str, Any]) -> Labels:
    fields = {name: stored[name] for name in _PLAIN_FIELDS}
    fields |= {name: stored.get(name) for name in _OPTIONAL_FIELDS}
    for name in _PAIR_FIELDS:
        if stored[name] is not None:
            fields[name] = {tuple(key) if name == "colors" else key: value for key, value in stored[name]}
    return Labels(**fields)
