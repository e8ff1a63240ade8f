"""One folder for each algorithm. `base` says what the runtime asks of one."""
