"""What an accumulator holds, how two are merged, and the file that `save` writes."""
