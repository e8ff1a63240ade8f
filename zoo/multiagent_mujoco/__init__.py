"""Multi-agent MuJoCo: one body, its joints shared out among agents."""
