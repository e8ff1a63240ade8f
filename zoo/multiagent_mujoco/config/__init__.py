"""One config script for each body."""
