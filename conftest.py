"""Doctests import every module, so those built on an optional library are left out where it is missing."""

import os
from importlib.util import find_spec

_NEEDS = {"distributed": "torch", "torchmetrics": "torchmetrics"}

# These have no doctests, and need CuPy or torch. tests/backends/cuda/test_runtime.py runs the first.
collect_ignore = ["src/segscore/backends/cuda/runtime.py", "tests/integrations/ranks.py"]
if not os.environ.get("SEGSCORE_REQUIRE_ALL"):
    collect_ignore += [
        f"src/segscore/integrations/{name}.py" for name, needs in _NEEDS.items() if not find_spec(needs)
    ]
