"""The commands as Python functions. It alone in the library calls the jobs, and is imported on first use."""
