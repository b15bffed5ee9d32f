from typing import Annotated

import typer

from surglake_cli.options import DEFAULT_LAKE, AsJson, LakeUri, Verbose
from surglake_cli.output import emit, next_step
from surglake_cli.startup import start_quickly
from surglake_schemas.access import Role

tokens = typer.Typer()
Name = Annotated[str, typer.Argument(help="The person, room or program that holds it.")]


def register(app: typer.Typer) -> None:
    app.add_typer(tokens, name="tokens", rich_help_panel="Look after the lake")


@tokens.callback(invoke_without_command=True)
def list_tokens(
    context: typer.Context, lake: LakeUri = DEFAULT_LAKE, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """List, create and revoke the named tokens with which people and rooms use the server."""
    if context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"lake": lake, "as_json": as_json}}
        return
    start_quickly()
    from surglake.lake.tokens import all_tokens
    from surglake_cli.lakes import existing_lake

    found = [
        {
            "name": token.name,
            "role": token.role,
            "is_proxy": token.is_proxy,
            "created_at": token.created_at.isoformat(timespec="seconds"),
            "revoked_at": token.revoked_at and token.revoked_at.isoformat(timespec="seconds"),
        }
        for token in all_tokens(existing_lake(lake))
    ]
    emit(found, as_json, found or "No named tokens")
    if not found:
        next_step(lake, "tokens", "create", "NAME", "--role", "admin")


@tokens.command()
def create(
    name: Name,
    role: Annotated[
        Role, typer.Option(help="view reads; label also labels; stream sends frames; admin does all.")
    ] = "view",
    proxy: Annotated[
        bool, typer.Option("--proxy", help="For a reverse proxy, which names each user in X-Forwarded-User.")
    ] = False,
    lake: LakeUri = DEFAULT_LAKE,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Make a token and print it, once. The lake keeps only its hash."""
    start_quickly()
    from surglake.lake.tokens import account_name, all_tokens, create_token
    from surglake_cli.lakes import existing_lake

    opened, name = existing_lake(lake), account_name(name)
    secret = create_token(opened, name, role, is_proxy=proxy)
    # Alone on stdout, so that a script can take it.
    emit({"name": name, "role": role, "is_proxy": proxy, "token": secret}, as_json, secret)
    typer.echo(f"That is the token of {name} ({role}). It cannot be shown again", err=True)
    if len(all_tokens(opened)) == 1:
        typer.echo("From now on this lake's servers ask everybody for a token, on localhost too", err=True)


@tokens.command()
def revoke(
    name: Name, lake: LakeUri = DEFAULT_LAKE, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """End a token, on running servers too. What its holder labelled stays."""
    start_quickly()
    from surglake.lake.tokens import revoke_token
    from surglake_cli.lakes import existing_lake

    token = revoke_token(existing_lake(lake), name)
    emit({"revoked": token.name, "role": token.role}, as_json, f"Revoked the token of {token.name}")
