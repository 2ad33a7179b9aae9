"""The only code that evaluates kernels in bulk."""
