"""From the user's data to the rows that are fitted."""
