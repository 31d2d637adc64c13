"""The commands for users and tokens that go through the REST API."""

import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli.common import AsJson, connect, local_time, print_json, print_table, say
from mulligan.types import User

users = typer.Typer(help="List users, or add and change one.")
tokens = typer.Typer(help="List tokens, or revoke one.")

Role = Annotated[str | None, Option(help="member, viewer, submitter, operator or admin.")]
Teams = Annotated[str | None, Option(metavar="A,B", help="All that are given by hand; '' for none.")]
Email = Annotated[str | None, Option()]
Subject = Annotated[str | None, Option(help="Their id at the sign-on provider, which links them; '' unlinks.")]


@users.callback(invoke_without_command=True)
def list_users(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        _show(list(connect().users()), as_json)


@users.command()
def add(
    name: str,
    role: Role = None,
    teams: Teams = None,
    email: Email = None,
    subject: Subject = None,
    as_json: AsJson = False,
) -> None:
    """Add a user, by default a member, and print their password if they get one."""
    user = connect().add_user(name, **_given(teams, role=role, email=email, subject=subject))
    if as_json:
        return print_json(user)
    password = user["password"]
    say(
        f"Added {user['name']} as {user['role']}. {'The password is shown only this once.' if password else ''}".strip()
    )
    return print(password) if password else None


@users.command("set")
def change(
    name: str,
    role: Role = None,
    teams: Teams = None,
    email: Email = None,
    subject: Subject = None,
    rename: Annotated[str | None, Option(metavar="NAME")] = None,
    no_password: Annotated[bool, Option("--no-password", help="Remove their password.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change what is given, and leave the rest."""
    fields = _given(teams, role=role, email=email, subject=subject, name=rename)
    _show(connect().change_user(name, **fields, **({"has_password": False} if no_password else {})), as_json)


@users.command()
def deactivate(name: str, as_json: AsJson = False) -> None:
    """End their sessions, and stop their tokens."""
    _show(connect().change_user(name, active=False), as_json)


@users.command()
def activate(name: str, as_json: AsJson = False) -> None:
    """Let them sign in again; their tokens work again too."""
    _show(connect().change_user(name, active=True), as_json)


@users.command()
def delete(name: str) -> None:
    """Their tokens go too, and their jobs stay with no owner."""
    connect().delete_user(name)
    say(f"Deleted {name}.")


@users.command()
def reset_password(name: str) -> None:
    """Print a new random password for them. It also lifts a lockout."""
    print(connect().reset_password(name))


@users.command()
def change_password(name: str) -> None:
    """Change your own. It asks for the current one and the new one, or reads them as two lines from a pipe."""
    from mulligan.client import route

    if sys.stdin.isatty():
        current = typer.prompt("Current password", hide_input=True)
        new = typer.prompt("New password", hide_input=True, confirmation_prompt=True)
    else:
        current, new = (sys.stdin.readline().rstrip("\r\n") for _ in range(2))
    connect().call("POST", route("users", name, "password"), {"current_password": current, "password": new})
    say("Your password is changed.")


@tokens.callback(invoke_without_command=True)
def list_tokens(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return None
    found = list(connect().api.each("tokens/"))
    rows = [
        (
            *(
                token["id"],
                token["name"],
                token["hint"],
                token["user"],
                token["role"],
                ",".join(token["apps"]) or "all",
            ),
            *(local_time(token["last_used_at"]), local_time(token["expires_at"])),
        )
        for token in found
    ]
    header = ("ID", "NAME", "BEGINS WITH", "USER", "ROLE", "APPS", "LAST USED", "EXPIRES")
    return print_json(found) if as_json else print_table(header, rows)


@tokens.command()
def revoke(token: Annotated[int, Argument(metavar="ID", min=1)]) -> None:
    """It stops working at once."""
    connect().call("DELETE", f"tokens/{token}/")
    say(f"Revoked token {token}.")


def _given(teams: str | None, **fields: str | None) -> dict[str, Any]:
    listed = None if teams is None else teams.replace(",", " ").split()
    return {field: value for field, value in {**fields, "teams": listed}.items() if value is not None}


def _show(found: list[User] | User, as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        (
            *(user["name"], user["role"], "active" if user["active"] else "deactivated"),
            ",".join(sorted({*user["teams"], *user["sign_on_teams"]})),
            *("yes" if user["has_password"] else "no", user["subject"], local_time(user["last_login"])),
        )
        for user in (found if isinstance(found, list) else [found])
    ]
    return print_table(("USER", "ROLE", "STATE", "TEAMS", "PASSWORD", "SUBJECT", "LAST SIGN-IN"), rows)
