"""The member for time: a trend, seasons and holidays, for each of a table's series."""
