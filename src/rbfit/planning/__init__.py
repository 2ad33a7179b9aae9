"""What a `Config` means for one table: its likelihood, route, folds and encoded rows."""
