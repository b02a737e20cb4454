"""The CPU back end. Importing this package loads no Numba; its first count does."""
