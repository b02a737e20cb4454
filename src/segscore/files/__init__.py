"""Scoring files: pairing them by name, reading them, and counting them in parallel."""
