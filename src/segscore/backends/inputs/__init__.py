"""From the arguments of an update to a `Plan`, which either back end can run."""
