"""Weights for fixed hyper-parameters, one method a file."""
