"""Kernel machines, as members of the blend."""
