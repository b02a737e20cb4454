"""Compiling kernels so that Numba's disk cache is safe to share between processes.

Numba's cache can return wrong code in three ways. Two variants under one name race on one index; an edit of
a helper in another file goes unnoticed; and a damaged file is loaded unchecked. So each variant gets a name
of its own, which includes a fingerprint of the sources, and its files get a checksum.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core.cpu import CPUTargetOptions
from numba.extending import is_jitted

from segscore.support.threads import COMPILE_LOCK

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
# The files whose helpers, and those whose constants, may be inlined in a kernel of another module.
_HELPERS = "simd/*.py", "backends/cpu/**/*.py", "support/rounding.py"
_CONSTANTS = (
    "backends/errors/overflow.py",
    "backends/inputs/sort_keys.py",
    "backends/score_bins.py",
    "support/hash_table.py",
)

# Kernels work on raw addresses and allocate nothing, so they cannot raise and need no reference counts.
# `_nrt` is private. It leaves Numba's runtime out of them, without which the quick cache cannot load them.
_NO_RUNTIME = {"_nrt": False} if hasattr(CPUTargetOptions, "_nrt") else {}
_BARE = {"error_model": "numpy", **_NO_RUNTIME}


def helper(function: Function) -> Function:
    """A step that is inlined into the kernels that call it, for whatever types they pass."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options, **_BARE)(function))


def outer_helper(function: Function) -> Function:
    """A `helper` that has one caller, and calls large helpers. This saves optimising those once more."""
    return cast(Function, numba.njit(inline="always", **_BARE)(function))


def entry(function: Function, *variant: object) -> Function:
    """A kernel that Python calls. It takes and returns int64, and releases the GIL.

    `variant` is all that tells it from other kernels made of the same function.
    """
    options = {"nogil": True, "no_cfunc_wrapper": True, **_BARE}
    return cast(Function, _compile(numba.njit, _quick_entry, function, variant, options))


def callback(function: Callable[..., int], *variant: object) -> Any:
    """A kernel that other kernels call through its `.address`, so that variants add and do not multiply."""
    return _compile(numba.cfunc, _quick_callback, function, variant, _BARE)


def _compile(public: Any, quick: Any, function: Any, variant: object, options: dict[str, Any]) -> Any:
    """Load a kernel from the cache or compile it: by `quick`, or else by Numba's `public` decorator."""
    # A helper pickles differently in each process, and Numba knows a kernel by the pickle of its closure.
    assert not any(is_jitted(cell.cell_contents) for cell in function.__closure__ or ()), "it is never cached"
    tag = hashlib.sha256(repr((variant, _fingerprint(function.__module__))).encode()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{tag}"
    signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
    with COMPILE_LOCK:
        try:
            files = _CachedFiles(function)
            files.delete_unless_sealed()
            kernel = None
            with suppress(ImportError, AttributeError, TypeError, OSError):  # Numba's private names changed.
                kernel = quick(function, signature, options) if _NO_RUNTIME else None
            kernel = kernel or public(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # No folder can be written to, or the disk is full.
            return public(signature, **options)(function)
        if not getattr(kernel, "stats", kernel).cache_hits:
            files.seal()
        return kernel


def _quick_entry(function: Any, signature: Any, options: dict[str, Any]) -> Any:
    kernel = _with_quick_cache(numba.njit(**options)(function))
    kernel.compile(signature)
    kernel.disable_compile()
    return kernel


def _quick_callback(function: Any, signature: Any, options: dict[str, Any]) -> Any:
    from numba.core.ccallback import CFunc

    kernel = _with_quick_cache(CFunc(function, (signature.args, signature.return_type), {}, options))
    kernel.compile()
    return kernel


def _with_quick_cache(kernel: Any) -> Any:
    """Give a kernel that is not yet compiled a cache that loads without preparing the compiler.

    Before it looks in its cache, Numba imports all that it can compile, SciPy included. These kernels call
    none of it, and skipping it takes 0.2 s off the first result (bench startup). Only this kernel changes.
    """
    kernel.enable_caching()
    kernel._cache.load_overload = kernel._cache._load_overload
    return kernel


class _CachedFiles:
    """One kernel's files in Numba's cache, and their *seal*: a checksum that is written after them."""

    def __init__(self, function: Any) -> None:
        self._folder = Path(numba.njit(cache=True)(function).stats.cache_path)
        self._name = function.__qualname__
        self._version = f".py{sys.version_info.major}{sys.version_info.minor}"
        self._seal = self._folder / f"{self._name}{self._version}.sha256"

    def delete_unless_sealed(self) -> None:
        if not (self._seal.is_file() and self._seal.read_bytes() == _digest(self._files())):
            for file in self._files():
                file.unlink(missing_ok=True)

    def seal(self) -> None:
        with suppress(OSError):
            self._seal.write_bytes(_digest(self._files()))

    def _files(self) -> list[Path]:
        names = sorted(each.name for each in os.scandir(self._folder) if self._name in each.name)
        return [self._folder / n for n in names if self._version in n and n.endswith((".nbi", ".nbc"))]


@cache
def _fingerprint(module: str) -> tuple[object, ...]:
    """All that the machine code of a module's kernels depends on, apart from their variants."""
    files = [Path(str(sys.modules[module].__file__))]
    if module.startswith("segscore.measures."):  # They share helpers, which plain counting need not read.
        files = sorted(_PACKAGE.glob("measures/**/*.py"))
    own = _digest(files)
    return own, _inlined_digest(), numba.config.CPU_NAME, binding.get_host_cpu_name()


@cache
def _inlined_digest() -> bytes:
    return _digest([file for pattern in _HELPERS + _CONSTANTS for file in sorted(_PACKAGE.glob(pattern))])


def _digest(files: list[Path]) -> bytes:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
