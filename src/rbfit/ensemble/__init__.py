"""One fit: select a recipe, solve it, and calibrate the result."""
