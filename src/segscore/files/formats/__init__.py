"""One module per file format, each of which turns a file into a `StoredImage`.

To add a format, write its module here and give it a row in `known_formats.FORMATS`.
"""
