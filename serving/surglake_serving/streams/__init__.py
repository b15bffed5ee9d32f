"""Open streams and their recordings."""
