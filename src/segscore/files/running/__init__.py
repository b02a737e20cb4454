"""Counting many samples on threads, processes or a Dask cluster, and merging the results."""
