"""What the values in a mask mean: `Labels`, and the presets of well-known datasets."""

from segscore.labels.scheme import Labels

__all__ = ["Labels"]
