"""Which files are the two sides, and the options under which they can be read and laid over each other."""
