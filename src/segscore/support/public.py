"""Making a package show its public names alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def export(package: dict[str, Any]) -> Callable[[], list[str]]:
    """Make the classes in `__all__` belong to a package, given by its `globals()`. Returns its `__dir__`.

    A pickle then names `segscore.Labels`, and not the module that defines it today, so that may move.
    """
    for name in package["__all__"]:
        if isinstance(package[name], type):
            package[name].__module__ = package["__name__"]
    return lambda: [*package["__all__"], *(name for name in package if name.startswith("__"))]
