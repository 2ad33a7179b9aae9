"""Numbers and dates as people spell them, parsed by polars."""
