"""Laying the files of one sample over each other, pixel for pixel."""
