"""How good a fitted estimator is."""
