"""Run folders, checkpoints, policy files, their migrations, and loggers."""
