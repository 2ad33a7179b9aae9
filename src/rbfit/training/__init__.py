"""One fit, in order: tune the members, blend, solve and calibrate."""
