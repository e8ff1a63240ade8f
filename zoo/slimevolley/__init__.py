"""Slime Volleyball, one against one."""
