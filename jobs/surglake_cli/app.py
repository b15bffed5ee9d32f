"""The command line: lists the commands, and turns errors into messages and exit codes."""

import io
import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from surglake.heap import keep_freed_memory
from surglake_cli.flags import FlagFormatter, with_flags
from surglake_schemas.errors import SurglakeError, UsageError

_COMMANDS = (
    *("demo", "fit", "ingest", "suggest", "labels", "train", "extract", "tune", "quantize"),
    *("evaluate", "predict", "explain", "serve", "stream"),
    *("report", "cohort", "clips"),
    *("sql", "status", "datasets", "models", "check", "optimize", "tokens", "redact", "erase"),
)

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


for name in _COMMANDS:
    import_module(f"surglake_cli.commands.{name}").register(app)


def main() -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may have letters that the locale lacks.
    logger = logging.getLogger("surglake")
    handler = logging.StreamHandler()
    handler.setFormatter(FlagFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except (SurglakeError, OSError) as error:
        logger.debug("Traceback", exc_info=True)
        print(f"Error: {with_flags(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
