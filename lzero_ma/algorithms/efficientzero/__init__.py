"""Sampled EfficientZero: a learned model, and a search over it."""
