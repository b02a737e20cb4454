"""The CUDA back end: `kernel/count.cu`, a pure plan for its launch, and the CuPy calls that run it."""
