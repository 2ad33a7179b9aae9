"""Learning a kernel's widths by gradients."""
