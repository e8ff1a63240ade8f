"""Footsies, which runs through the ordinary PettingZoo path."""
