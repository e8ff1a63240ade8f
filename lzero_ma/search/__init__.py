"""Drives the compiled trees."""
