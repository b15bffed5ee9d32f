"""The review page's routes, with no server around them."""

import asyncio
from functools import partial

from fastapi import FastAPI
from fastapi.testclient import TestClient

from surglake_serving.review import router
from surglake_serving.review.lookups import Lookups


def page_client(lake, **options):
    app = FastAPI()
    app.include_router(router(lake, partial(asyncio.to_thread, Lookups(lake).answer), **options))
    return TestClient(app, base_url="http://127.0.0.1/review/api")
