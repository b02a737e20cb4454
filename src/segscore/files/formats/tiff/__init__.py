"""TIFF and GeoTIFF, the one format that is read a window at a time. Start at `rasters`."""
