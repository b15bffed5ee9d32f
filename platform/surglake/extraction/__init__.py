"""Filling the derived tables: only what is missing or stale, a whole video at a time."""
