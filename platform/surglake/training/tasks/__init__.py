"""What each kind of model learns: its batches, loss and validation score."""
