"""Sides that seem to number their classes differently, and the right mIoU after each remedy."""

from tests.remedies.file_cases import AUTO, Case

CASES = {"found other numbers": Case([0, 1, 2, 4], [0, 1, 2, 3], AUTO, [3 / 5])}
