"""Drop-ins for other tools: the same calls and conventions, on segscore's kernels and formulas."""

from segscore.compat.stream import StreamSegMetrics

__all__ = ["StreamSegMetrics"]
