"""The `surglake` executable."""
