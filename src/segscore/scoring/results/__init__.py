"""What users get back: the scores of a run, of its samples and of its bins, a `Comparison` and a `Table`."""
