"""Collected steps, their storage, and the ways to read them."""
