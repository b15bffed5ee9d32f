import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, ConfigFile, Device, LakeUri, SetPairs, Verbose
from surglake_cli.output import emit, next_step


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Use a model")(serve)


def serve(
    model: Annotated[
        list[str] | None,
        typer.Option(help="A name (its live version), name@version or exported folder. Default: all."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    certificate: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Serve HTTPS: a PEM file with key and certificate."),
    ] = None,
    config: ConfigFile = None,
    pairs: SetPairs = None,
    device: Device = "auto",
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """The review page, and an HTTP API for live streams and whole videos."""
    from surglake_schemas.settings.base import given, read_overrides, resolve
    from surglake_schemas.settings.serve import ServeSettings

    settings = resolve(
        ServeSettings, {"lake": lake}, read_overrides(config, pairs or []), given(models=model or None)
    )

    from surglake_serving.server import run_server

    def announce(url: str, models: list[str]) -> None:
        emit(
            {"url": url, "models": models},
            as_json,
            f"Serving {', '.join(models) or 'no model'} at {url} (API: {url}/docs). Ctrl-C stops it",
        )
        sys.stdout.flush()
        if models:
            next_step(
                DEFAULT_LAKE, "stream", "VIDEO", "--model", models[0].partition("@")[0], "--server", url
            )
        else:
            print(f"Videos with no labels can be labelled at {url}/#/label", file=sys.stderr)
            next_step(lake, "fit", "PATH", "--name", "MODEL")

    with suppress(KeyboardInterrupt):
        run_server(settings, host, port, announce, certificate)
