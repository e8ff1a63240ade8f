"""Collection, evaluation, workers, the trainer and its run folder."""
