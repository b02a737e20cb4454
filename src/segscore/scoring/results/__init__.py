"""What users get back: `Scores` of a run, `SampleScores` of its samples, and a `Comparison` of two runs."""
