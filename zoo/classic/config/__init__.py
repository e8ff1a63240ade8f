"""Config scripts."""
