"""Importing the libraries that only some users need."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, purpose: str, install: str | None = None) -> Any:
    """Import an optional library, or say in one line how to install it."""
    library = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (module, library):
            raise
        raise ModuleNotFoundError(f"{purpose} needs {library}: pip install {install or library}") from None
