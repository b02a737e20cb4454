"""One reader per file format. `readers` chooses among them, and each returns a `StoredImage`."""
