"""Game segments, replay, targets and reanalysis."""
