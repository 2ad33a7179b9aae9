"""Files to pieces of cells, and what those cells mean."""
