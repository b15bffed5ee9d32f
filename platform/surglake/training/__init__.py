"""One training loop, and a task for each kind of model."""
