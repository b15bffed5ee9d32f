"""A client for `surglake serve`. It needs neither Ray nor torch."""

from surglake_serving.client.connection import Client

__all__ = ["Client"]
