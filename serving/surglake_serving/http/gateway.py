"""The web application. It remembers nothing, so any copy of it can answer any request."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from surglake.lake import Lake
from surglake_schemas.access import INCLUDED, ROLES
from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import Account, Health, ServedModel
from surglake_schemas.settings.serve import ServeSettings
from surglake_serving import review
from surglake_serving.access import DOCS_ASSETS, Called, authorise, logged_as, needs
from surglake_serving.http.access_writer import AccessWriter
from surglake_serving.http.accounts import Accounts
from surglake_serving.http.guard import Guard
from surglake_serving.http.routes import analyses, frames, streams
from surglake_serving.http.routes.common import PROBLEMS
from surglake_serving.operations import Operations
from surglake_serving.refusals import UNEXPECTED, as_refusal, refuse


def gateway(service: Operations, settings: ServeSettings, token: str | None) -> FastAPI:
    lake = Lake(settings.lake)
    access_log = AccessWriter(lake)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await service.start()
        yield
        await access_log.write()
        await service.stop()

    app = FastAPIOffline(
        title="surglake",
        version=version("surglake"),
        description="Live surgical phase recognition. Frames also go over a WebSocket, at the same address.",
        lifespan=lifespan,
        redoc_url=None,
        static_url=DOCS_ASSETS,
        # Swagger UI would send the document to its makers for a badge.
        swagger_ui_parameters={"validatorUrl": None},
        responses=PROBLEMS,
        dependencies=[Depends(authorise)],
    )
    app.add_middleware(Guard, settings=settings, accounts=Accounts(lake, token), log=access_log)
    for kind in (SurglakeError, OSError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _explain)
    for status in (404, 405):
        app.add_exception_handler(status, _no_route)
    app.add_exception_handler(Exception, lambda *_: refuse(500, UNEXPECTED))
    # The guard checks the token. This only tells readers of the docs about it.
    documented = [Depends(HTTPBearer(auto_error=False))]

    @app.get("/healthz", tags=["server"])
    async def health() -> Health:
        await service.start()  # The cheapest call that reaches every owner.
        return Health()

    @app.get("/metrics", tags=["server"], response_class=Response, dependencies=documented)
    @needs(*ROLES)
    @logged_as(None)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(await service.metrics(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/models", tags=["server"], dependencies=documented)
    @needs(*ROLES)
    @logged_as(None)
    async def models() -> list[ServedModel]:
        return await service.models()

    @app.get("/v1/account", tags=["server"], dependencies=documented)
    @needs(*ROLES)
    @logged_as(None)
    async def account(caller: Called) -> Account:
        """Whom the server takes you for."""
        name = caller.name if caller.has_account else None
        return Account(name=name, role=caller.role, roles=list(INCLUDED[caller.role]))

    over_http, over_websocket = frames.routers(service, settings)
    for router in (over_http, streams.router(service), analyses.router(service, lake)):
        app.include_router(router, dependencies=documented)
    app.include_router(over_websocket)
    app.include_router(review.router(lake, service.look_up, settings.recordings))
    return app


async def _explain(_: Request, error: Exception) -> Response:
    refusal = as_refusal(error)
    return refuse(refusal.status, refusal.detail)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = refuse(
        error.status_code, f"There is no {request.method} {request.url.path}: /docs lists the routes"
    )
    response.headers.update(error.headers or {})
    return response
