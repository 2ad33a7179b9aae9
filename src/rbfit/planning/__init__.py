"""An estimator's parameters to a plan, before any work."""
