"""A small dialect for CPU kernels: raw memory, SIMD vectors and compiling. Only it uses Numba's internals."""
