"""Converting frames, arrays and columns of text to numeric matrices."""
