"""The command line: finds the commands, and turns errors into messages and exit codes."""

import logging
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from surglake_cli import commands
from surglake_schemas.errors import SurglakeError, UsageError

app = typer.Typer(
    name="surglake",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"surglake {version('surglake')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Surgical video to Delta tables and phase recognition. Start with `surglake demo` or `surglake fit`."""


for module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}").register(app)


def main() -> None:
    logger = logging.getLogger("surglake")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except (SurglakeError, OSError) as error:
        logger.debug("Traceback", exc_info=True)
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
