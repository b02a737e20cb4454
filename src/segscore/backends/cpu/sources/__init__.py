"""The sources: kernels that read an input's memory, and yield a number or a key per pixel.

A *source* is a compiled `(spec, base, start, count, scratch) -> address`. It yields the values of pixels
`start` to `start + count` of the input at `base`, either in place or in the thread's `scratch` memory.

Its *spec* is its settings as int64 words. These fields mean the same in each: `function` is the source's own
address, `inner` is the address of the spec of the source that it reads from, and `out` is the offset in
scratch memory of its result. `chain` writes the specs.

A *key* is what the counter takes: a number of one or two bytes that stands for a row or column of the table.
At least `PADDING` values may be read from a result, so a vector loop ends by stepping back and never needs a
scalar tail.
"""
