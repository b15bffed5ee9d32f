"""The real routes, guard and models on a loopback port, with threads in place of Ray's replicas."""

import asyncio
import inspect
import socket
from contextlib import contextmanager
from threading import Thread

import uvicorn

from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.catalog import choose_models
from surglake_serving.server import web_config
from surglake_serving.service import Service
from surglake_serving.stages.background import STAGES
from surglake_serving.stages.chain import Deployments


def local_service(lake, copies=None, before_call=None, shard=None, **settings):
    """`before_call(stage, method, *arguments)` runs in the stage's thread: it may count, block or raise."""
    settings = ServeSettings(lake=lake.root.uri, **settings)
    stages = {name: stage(lake) for name, stage in STAGES.items()}

    def run(stage, method, *arguments):
        if before_call:
            before_call(stage, method, *arguments)
        return getattr(stages[stage], method)(*arguments)

    async def call(*arguments):
        return await asyncio.to_thread(run, *[await a if inspect.isawaitable(a) else a for a in arguments])

    models = choose_models(lake, settings.models)
    return Service(settings, models, Deployments(call, (ChildProcessError,)), copies, shard), settings


@contextmanager
def local_server(lake, token=None, port=0, **options):
    config = web_config(*local_service(lake, **options), token)
    config.loop = "asyncio"
    server = uvicorn.Server(config)
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
