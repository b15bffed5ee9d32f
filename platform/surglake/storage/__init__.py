"""Local and S3 paths."""

from surglake.storage.location import File, Location

__all__ = ["File", "Location"]
