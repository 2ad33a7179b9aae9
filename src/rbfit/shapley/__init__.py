"""Each column's Shapley contribution to a row's score."""
