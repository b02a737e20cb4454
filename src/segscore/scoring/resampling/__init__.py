"""Scores under resampling of the samples: intervals, the paired test, and the ranking of several runs."""
