"""Counts as plain data on the host, and the file that holds them. docs/counts-format.md defines it."""

from __future__ import annotations

import json
import operator
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from segscore.labels.scheme import Labels, check_absent
from segscore.storage.provenance import DROP_REASONS, PASS_REASONS, Coverage, Provenance
from segscore.storage.sample_log import SampleId
from segscore.support.atomic_write import StrPath, replacing

FORMAT, VERSION = "segscore-counts", 1

_MANIFEST = "segscore.json"
_DTYPES = ("<i4", "<i8", "<f8")


class Snapshot(NamedTuple):
    """Everything that an accumulator holds. `rows` is laid out as in `SampleLog`, one per id."""

    labels: Labels
    matrix: NDArray[Any]
    missed: NDArray[Any]
    ids: list[SampleId]
    rows: NDArray[Any]
    complete: bool
    provenance: Provenance = Provenance()


class _RefusalError(Exception):
    """The file is sound, but not ours to read."""


def write(path: StrPath, saved: Snapshot, rows: Sequence[NDArray[Any]]) -> None:
    """Write the newest format. The rows come in blocks, in place of `saved.rows`."""
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "labels": _labels_to_json(saved.labels),
        "samples": {"complete": saved.complete, "ids": saved.ids},
    }
    if (known := saved.provenance).sample_absent != "skip" or known.undecided:
        manifest["defaults"] = {"sample_absent": known.sample_absent, "undecided": sorted(known.undecided)}
    if known.pixels and not saved.matrix[1:].any():
        manifest["pixels_given"] = min(known.pixels, 2**63)
    arrays = {"matrix": [saved.matrix], "missed": [saved.missed], "samples": rows}
    if coverage := saved.provenance.coverage:
        passed_over, length = dict(coverage.passed_over), len(coverage.dropped)
        manifest["coverage"] = {"files": coverage.files, "passed_over": passed_over, "rows": length}
        arrays["dropped"] = [coverage.dropped]
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest).encode())
        for name, blocks in arrays.items():
            dtype = np.result_type(*{block.dtype for block in blocks}).newbyteorder("<")
            shape = (sum(map(len, blocks)), *blocks[0].shape[1:])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(
                    member, {"descr": dtype.str, "fortran_order": False, "shape": shape}
                )
                for block in blocks:
                    member.write(np.ascontiguousarray(block, dtype).reshape(-1).data)


def read(path: StrPath) -> Snapshot:
    """Read any format up to `VERSION`."""
    if Path(path).is_fifo():  # Opening it would wait for a writer.
        raise ValueError(f"{path} is a pipe; saved counts are read from a file")
    with Path(path).open("rb") as file:
        try:
            if file.read(2) != b"PK":
                raise _RefusalError("is not a file of segscore counts; those come from save() or --save")
            with zipfile.ZipFile(file) as archive:
                return _format_1(archive, _manifest(archive))
        except _RefusalError as reason:
            raise ValueError(f"{path} {reason}") from None
        except MemoryError:
            raise
        except Exception as error:  # On bad bytes, zipfile, json and NumPy raise a dozen kinds between them.
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ValueError(f"{path} is damaged or cut short: {cause or 'it ends early'}") from None


def _manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _RefusalError("is a ZIP archive, but not a file of segscore counts")
    if type(version := manifest["version"]) is not int or version < 1:
        raise ValueError(f"its format is numbered {version!r}")
    if version > VERSION:
        raise _RefusalError(f"is in format {version}, and this segscore reads up to {VERSION}; upgrade it")
    return manifest


def _format_1(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Snapshot:
    labels = _labels_from_json(manifest["labels"])
    ids, complete = manifest["samples"]["ids"], manifest["samples"]["complete"]
    if type(ids) is not list or type(complete) is not bool or not set(map(type, ids)) <= {str, int}:
        raise ValueError("its list of samples is malformed")
    if len(set(ids)) < len(ids):
        raise ValueError("a sample id occurs twice")
    classes = len(labels)
    matrix, missed = _array(archive, "matrix", (classes, classes)), _array(archive, "missed", (classes,))
    rows = _array(archive, "samples", (len(ids), 3 * classes + len(labels.groups)))
    return Snapshot(labels, matrix, missed, ids, rows, complete, _provenance(archive, manifest))


def _provenance(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> Provenance:
    """All its keys are optional."""
    coverage, defaults = None, manifest.get("defaults", {})
    if stored := manifest.get("coverage"):
        passed_over = {why: operator.index(stored["passed_over"][why]) for why in PASS_REASONS}
        dropped = _array(archive, "dropped", (stored["rows"], len(DROP_REASONS)))
        coverage = Coverage(operator.index(stored["files"]), passed_over, dropped)
    policy = check_absent(defaults.get("sample_absent", "skip"))
    return Provenance(
        coverage, policy, frozenset(defaults.get("undecided", ())), manifest.get("pixels_given", 0)
    )


def _array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """The header is checked first, so that a damaged one cannot ask for all memory."""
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
    if not (array.min(initial=0) >= 0 and np.isfinite(array.max(initial=0))):
        raise ValueError(f"{name}.npy holds a negative, infinite or NaN count")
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
