"""One pass over the files, which notes what they hold. `census` takes it."""
