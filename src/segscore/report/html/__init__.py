"""The HTML report, and the tables that a notebook shows."""
