"""Adapters and config scripts, one folder for each family of environments."""
