"""The review page: its files, and the routes that read the lake for it. It needs no Ray."""

from surglake_serving.review.routes import router

__all__ = ["router"]
