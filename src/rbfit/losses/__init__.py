"""Convex losses of the scores, as the solvers minimize them."""
