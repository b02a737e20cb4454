"""The version of the package, in a module that imports nothing, so that any other may import it."""

VERSION = "0.1.0"
