"""The labels of point clouds, which have no header: a number for each point of a scan."""
