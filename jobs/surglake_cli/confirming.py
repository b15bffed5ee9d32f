"""Asking before something is destroyed."""

import sys
from typing import Annotated

import typer

from surglake_schemas.errors import UsageError

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def confirm(question: str, done: str) -> None:
    """End the command unless the answer is yes. `done` is what would happen, such as "erased"."""
    try:
        agreed = typer.confirm(question, err=True)
    except typer.Abort:
        raise UsageError(f"Nothing was {done}. Where nobody can answer, pass --yes") from None
    if not agreed:
        print(f"Nothing was {done}", file=sys.stderr)
        raise typer.Exit(1)
