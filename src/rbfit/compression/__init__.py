"""A small model that imitates a fitted one."""
