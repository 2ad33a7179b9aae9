"""Members of the blend that are built on the columns, and have no prototypes."""
