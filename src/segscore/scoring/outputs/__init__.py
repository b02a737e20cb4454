"""Gathering what the outputs of a run show, as the plain data that `report` takes."""
