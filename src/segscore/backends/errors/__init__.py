"""The errors for values that cannot be counted, and the remedies that would explain them."""
