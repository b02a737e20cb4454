"""What knows nothing of segmentation: the array type, errors, threads, atomic writes, optional imports."""
