"""Seats, episodes and collection."""
