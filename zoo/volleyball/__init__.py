"""Two-a-side volleyball on a court that can grow."""
