"""Scoring folders of masks. `evaluate` is the way in, and `pipeline` lists the steps."""
