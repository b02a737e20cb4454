"""Rounding integers, with no float in between."""


def ceil_div(amount: int, size: int) -> int:
    """How many units of `size` it takes to hold `amount`."""
    return (amount + size - 1) // size


def round_up(amount: int, size: int) -> int:
    """The least multiple of `size` that holds `amount`."""
    return ceil_div(amount, size) * size


def floor_power_of_two(at_most: int) -> int:
    """The greatest power of two that is no more than `at_most`, or else 1."""
    return 1 << (max(at_most, 1).bit_length() - 1)
