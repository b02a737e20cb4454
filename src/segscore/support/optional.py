"""Importing the libraries that only some users need."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, purpose: str, install: str | None = None, major: int = 0) -> Any:
    """Import an optional library of at least this major version, or say in one line how to install it."""
    library = module.partition(".")[0]
    try:
        imported = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (module, library):
            raise
        raise ModuleNotFoundError(f"{purpose} needs {library}: pip install {install or library}") from None
    if major and int(imported.__version__.partition(".")[0]) < major:
        raise ImportError(
            f"{purpose} needs {library} {major} or later, not {imported.__version__}: "
            f"pip install --upgrade {install or library}"
        )
    return imported
