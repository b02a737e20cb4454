"""The CPU back end. Importing this package loads no Numba; its first count does.

    engine -> run -> program -> sources/ -> counter -> blocks -> private_table

`program` turns a plan into a `job` and compiled kernels. Each thread then takes *pieces* of the pixels. For
each *tile* of a piece, the sources yield a *key* per pixel, and the counter adds *blocks* of keys to the
thread's private table. Those tables reach the accumulator only if no thread met a stray.
"""
