"""Drop-ins for other tools: the same calls and conventions, on segscore's kernels and formulas."""

from segscore.compat.stream import StreamSegMetrics
from segscore.support.public import export

__all__ = ["StreamSegMetrics"]
__dir__ = export(globals())
