"""The review page: its files, and the routes that read the lake for it. It needs no Ray."""

from surglake_serving.review.routes import is_public, router

__all__ = ["is_public", "router"]
