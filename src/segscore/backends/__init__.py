"""From arrays to counts. Start at `dispatcher`, which sends each update to the CPU or the CUDA back end."""
