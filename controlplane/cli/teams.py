"""The commands for teams."""

from typing import Annotated, Any

import typer
from typer import Argument

from controlplane.cli.common import AsJson, connect, print_json, print_table, say_warnings
from controlplane.core.parsing.errors import FieldError, Invalid
from mulligan.types import Team

app = typer.Typer(help="List teams, or change their members and their roles on queues.")

Name = Annotated[str, Argument(metavar="TEAM")]
Users = Annotated[list[str], Argument(metavar="USER...")]


@app.callback(invoke_without_command=True)
def list_teams(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        _show(list(connect().teams()), as_json)


@app.command()
def create(name: Name, as_json: AsJson = False) -> None:
    """Make a team, with no members and no roles yet."""
    _show(connect().call("POST", "teams/", {"name": name}), as_json)


@app.command()
def delete(name: Name) -> None:
    """Its users, queues and jobs stay."""
    from mulligan.client import route

    connect().call("DELETE", route("teams", name))
    print(f"Deleted team {name}.")


@app.command()
def add(name: Name, users: Users, as_json: AsJson = False) -> None:
    """Add members. A user who is new is made, with the role member."""
    client = connect()
    _show(client.change_team(name, members=[*client.team(name)["members"], *users]), as_json)


@app.command()
def remove(name: Name, users: Users, as_json: AsJson = False) -> None:
    """Take members out."""
    client = connect()
    team = client.team(name)
    for user in users:
        if user not in team["members"]:
            why = (
                "is in it by sign-on. Change that at the provider"
                if user in team["sign_on_members"]
                else "is not in it"
            )
            raise Invalid(FieldError(f"Team {name}", f"{user} {why}."))
    _show(client.change_team(name, members=[user for user in team["members"] if user not in users]), as_json)


@app.command()
def grant(
    name: Name,
    role: Annotated[str, Argument(help="viewer, submitter or operator.")],
    queue: str,
    as_json: AsJson = False,
) -> None:
    """Give it a role on a queue and all below it."""
    client = connect()
    others: list[Any] = [each for each in client.team(name)["grants"] if each["queue"] != queue]
    _show(client.change_team(name, grants=[{"queue": queue, "role": role}, *others]), as_json)


@app.command()
def revoke(name: Name, queue: str, as_json: AsJson = False) -> None:
    """Take away its role on a queue."""
    client = connect()
    grants = client.team(name)["grants"]
    if (kept := [each for each in grants if each["queue"] != queue]) == grants:
        raise Invalid(FieldError(f"Team {name}", f"It has no grant on {queue}. See `mulligan teams`."))
    _show(client.change_team(name, grants=kept), as_json)


def _show(found: list[Team] | Team, as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        (
            team["name"],
            ", ".join(f"{each['role']} on {each['queue']}" for each in team["grants"]),
            ", ".join([*team["members"], *(f"{user} (sign-on)" for user in team["sign_on_members"])]),
        )
        for team in (found if isinstance(found, list) else [found])
    ]
    print_table(("TEAM", "ROLES", "MEMBERS"), rows, "No team. An admin makes one with `mulligan teams create NAME`.")
    if not isinstance(found, list):
        say_warnings(found)
    return None
