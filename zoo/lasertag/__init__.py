"""OpenSpiel's laser tag, on generated maps."""
