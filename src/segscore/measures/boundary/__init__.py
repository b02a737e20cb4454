"""Boundary IoU (Cheng et al. 2021): the IoU of the bands along the inner edge of each class."""

from segscore.measures.boundary.measure import Boundary

__all__ = ["Boundary"]
