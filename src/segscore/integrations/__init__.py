"""Counting inside other libraries' loops. Each module imports its own library, and this package none."""

__all__: list[str] = []
