"""The volumes of medical imaging. Each is read as (x, y, z), on a grid in NIfTI's coordinates, RAS."""
