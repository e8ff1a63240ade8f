"""The one training loop, and its hooks."""
