"""Counting: `tally` sends each update to the CPU or the CUDA back end, by where its inputs lie."""
