"""Jobs, and the local processes and Ray workers that do them."""
