"""The networks' building blocks, and their optimiser."""
