"""Overcooked, and the human trials of Carroll et al. (2019)."""
