"""Shared presets, and config scripts for plain Gymnasium tasks."""
