"""What a `Config` means for one table: the task, the route, the folds and the encoded rows."""
