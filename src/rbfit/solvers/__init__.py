"""Solvers for the weights at fixed hyper-parameters, one method to a file."""
