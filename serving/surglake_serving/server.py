"""`surglake serve`: the stages run on Ray Serve, while this process answers HTTP and owns the streams."""

import asyncio
import gc
import logging
import os
import signal
import socket
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from threading import Thread

import uvicorn

from surglake.lake import Lake
from surglake.lake.tokens import all_tokens
from surglake.storage.s3 import give_up_quickly
from surglake_jobs.cluster import check_reachable, connect, is_external, is_verbose
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.http import FRAME_HEADER, MAX_WAIT_S, TOKEN_VARIABLE
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving.catalog import choose_models
from surglake_serving.http.accounts import read_token
from surglake_serving.http.gateway import gateway
from surglake_serving.loopback import is_loopback
from surglake_serving.service import FOLLOW_EVERY_S, Service
from surglake_serving.stages.background import Background
from surglake_serving.stages.chain import Deployments
from surglake_serving.stages.environment import PRIVATE_RAY

_log = logging.getLogger("surglake.serving")


def run_server(
    settings: ServeSettings,
    host: str,
    port: int,
    on_ready: Callable[[str, list[str]], None],
    certificate: Path | None = None,
) -> None:
    """Until interrupted. `on_ready` gets the address and the models. Port 0 takes any free one."""
    give_up_quickly()
    token, lake = read_token(), Lake(settings.lake)
    if token is None and not is_loopback(host) and not all_tokens(lake):
        raise UsageError(
            f"Other machines could reach {host}: set {TOKEN_VARIABLE} to a secret, "
            "such as the output of `openssl rand -hex 24`, or make named tokens with `surglake tokens create`"
        )
    if certificate is not None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate)
        except ssl.SSLError as error:
            raise UsageError(f"{certificate} must hold a private key and its certificate, as PEM") from error
    settings = settings.model_copy(update={"lake": lake.root.uri})
    models = choose_models(lake, settings.models)
    # Ray prints its own notices to stdout.
    results, notices = sys.stdout, sys.stderr if is_verbose() else open(os.devnull, "w")  # noqa: SIM115
    with _bound(host, port) as listener, redirect_stdout(notices), ExitStack() as stages:

        def server_of(models: dict[str, Manifest]) -> uvicorn.Server:
            deployments = stages.enter_context(_deployed(settings, models))
            # Uvicorn passes the signal on when it has stopped; by default that would skip the cleaning up.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            config = web_config(Service(settings, models, deployments), settings, token, certificate)
            config.load()
            gc.freeze()
            return uvicorn.Server(config)

        server = server_of(models)
        listener.listen(server.config.backlog)
        name = f"[{host}]" if ":" in host else host
        address = f"{'https' if certificate else 'http'}://{name}:{listener.getsockname()[1]}"
        with redirect_stdout(results):
            on_ready(address, [manifest.id for manifest in models.values()])
        if not models:
            server = _until_a_model(lake, server, listener, server_of)
        server.run([listener])


def _until_a_model(
    lake: Lake,
    page_only: uvicorn.Server,
    listener: socket.socket,
    server_of: Callable[[dict[str, Manifest]], uvicorn.Server],
) -> uvicorn.Server:
    """Serve the page, where people label, until the lake's first model is loaded. Returns its server."""
    # A server closes its socket. Requests that come between the two wait at the original.
    thread, tried = Thread(target=page_only.run, args=([listener.dup()],)), set[str]()
    thread.start()
    try:
        while thread.is_alive():
            time.sleep(FOLLOW_EVERY_S)
            try:
                live = {bundle.id for bundle in lake.models.live().values()}
                is_new, tried = live != tried, live
                if is_new and (models := choose_models(lake, [])):
                    server = server_of(models)
                    _log.warning("Now serving %s", ", ".join(manifest.id for manifest in models.values()))
                    return server
            except (SurglakeError, OSError) as error:
                _log.error("No model is served yet: %s", error)
        raise SurglakeError("The server stopped by itself: the log above says why")
    finally:
        page_only.should_exit = True
        thread.join()


def web_config(
    service: Service, settings: ServeSettings, token: str | None, certificate: Path | None = None
) -> uvicorn.Config:
    return uvicorn.Config(
        gateway(service.operations(), settings, token),
        ssl_certfile=certificate,
        ws_max_size=int(settings.max_body_mb * 1e6) + FRAME_HEADER.size,
        ws_per_message_deflate=False,
        proxy_headers=False,
        timeout_keep_alive=90,
        timeout_graceful_shutdown=MAX_WAIT_S + 1,
        access_log=is_verbose(),
        log_level="info" if is_verbose() else "error",
    )


@contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    """Taken before the models load, so that a port in use fails at once. It does not listen yet."""
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    ) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise SurglakeError(
                f"Cannot listen on {host}:{port} ({error.strerror}): change the host or the option `port`"
            ) from error
        yield listener


@contextmanager
def _deployed(settings: ServeSettings, models: dict[str, Manifest]) -> Iterator[Deployments]:
    """With no model there is no frame to hold up, so Ray is not started."""
    if not models:
        here = Background(Lake(settings.lake))
        yield Deployments(lambda _, method, *arguments: asyncio.to_thread(getattr(here, method), *arguments))
        return
    check_reachable(Lake(settings.lake))
    for name, value in PRIVATE_RAY.items():
        os.environ.setdefault(name, value)
    connect()
    from ray import serve

    from surglake_serving.stages.deployments import deploy_stages, reach

    handles = deploy_stages(settings, models)
    try:
        yield reach(handles)
    finally:
        if is_external():
            for handle in handles.values():
                serve.delete(handle.app_name)
