"""Compiling kernels so that Numba's disk cache is safe to share between processes."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import caching

from segscore.support.threads import LOCK

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels work on raw addresses and allocate nothing, so they need no reference counts and cannot raise.
_BARE = {"error_model": "numpy", "_nrt": False}


def helper(function: Function) -> Function:
    """A step that is inlined into the kernels that call it, for whatever types they pass."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options, **_BARE)(function))


def entry(function: Function, *variant: object) -> Function:
    """A kernel that Python calls. It takes and returns int64, and releases the GIL."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **_BARE}
    return cast(Function, _compile(numba.njit, function, variant, options))


def callback(function: Callable[..., int], *variant: object) -> Any:
    """A kernel that other kernels call through its `.address`, so that variants add and do not multiply."""
    return _compile(numba.cfunc, function, variant, _BARE)


def _compile(decorator: Any, function: Any, variant: tuple[object, ...], options: dict[str, Any]) -> Any:
    # Two variants under one name race on one cache index, and can end up with each other's code. The name
    # also covers the helpers in other files, whose edits Numba does not notice.
    tag = hashlib.sha256(repr((variant, _fingerprint(function.__module__))).encode()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{tag}"
    signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
    with LOCK, _quick_loads(function):
        try:
            with _sound_cache(function):
                return decorator(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # No folder can be written to, or the disk is full.
            return decorator(signature, **options)(function)


@contextmanager
def _sound_cache(function: Any) -> Iterator[None]:
    """Delete the function's cached files unless they match the checksum that was written after them.

    Numba does not check them, and damaged machine code may crash, or count wrongly.
    """
    folder = Path(caching.FunctionCache(function).cache_path)
    version = f".py{sys.version_info.major}{sys.version_info.minor}"
    seal = folder / f"{function.__qualname__}{version}.sha256"

    def files() -> list[Path]:
        names = (each.name for each in os.scandir(folder) if function.__qualname__ in each.name)
        return [
            folder / each for each in sorted(names) if version in each and each.endswith((".nbi", ".nbc"))
        ]

    def checksum() -> bytes:
        return hashlib.sha256(b"".join(file.read_bytes() for file in files())).digest()

    before = checksum()
    if not (sealed := seal.is_file() and seal.read_bytes() == before):
        for file in files():
            file.unlink(missing_ok=True)
    yield
    with suppress(OSError):
        if (after := checksum()) != before or not sealed:
            seal.write_bytes(after)


@contextmanager
def _quick_loads(function: Any) -> Iterator[None]:
    """Before it looks in its cache, Numba imports all that it can compile, SciPy included: 0.2 s.

    These kernels call none of it, and a miss imports it anyway. Other functions load as they always do.
    """
    usual, quick = caching.Cache.load_overload, getattr(caching.Cache, "_load_overload", None)

    def load(self: Any, *arguments: Any) -> Any:
        if quick is not None and getattr(self, "_py_func", None) is function:
            with suppress(OSError):
                return quick(self, *arguments)
        return usual(self, *arguments)

    caching.Cache.load_overload = load
    try:
        yield
    finally:
        caching.Cache.load_overload = usual


@cache
def _fingerprint(module: str) -> str:
    files = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(str(sys.modules[module].__file__))]
    digest = hashlib.sha256(f"{numba.config.CPU_NAME} {binding.get_host_cpu_name()}".encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()
