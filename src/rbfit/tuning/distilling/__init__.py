"""A small model that imitates a large one."""
