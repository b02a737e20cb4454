"""Finding the files of each sample: a truth, a prediction and perhaps a mask."""
