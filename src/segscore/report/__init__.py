"""Plain data in; tables, files and pictures out."""
