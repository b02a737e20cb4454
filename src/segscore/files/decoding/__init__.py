"""From the values that a file stores to labels: colours, palettes, thresholds and binary masks."""
