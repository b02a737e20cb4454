"""From counts to scores: the formulas, their catalogue, the results, intervals and the paired test."""
