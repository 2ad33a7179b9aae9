"""Files and frames to numbers."""
