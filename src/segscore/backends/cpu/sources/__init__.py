"""The sources, which read an input's memory and yield a key per pixel. `elements` defines them."""
