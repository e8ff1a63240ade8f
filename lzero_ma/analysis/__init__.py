"""Reports, plots, videos and checks."""
